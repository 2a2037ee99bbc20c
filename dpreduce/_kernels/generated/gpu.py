"""Generates a GPU's operator: the functions that generated/operator.hpp declares."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from dpreduce._core.codes import size_of
from dpreduce._kernels.evaluate import Evaluation
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.monoid import Generated, leaves
from dpreduce._kernels.generated.words import GPU_WORD, as_words, from_words, word_count
from dpreduce._kernels.gpu_loader import INLINE, write_constant
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import type_of

WORD_BYTES = size_of(GPU_WORD)


def write_operator(inputs: Inputs, generated: Generated, counts: Iterable[int]) -> None:
    """`counts` are the numbers of samples that the kernel absorbs at once."""
    writer, monoid, parts = _Writer(inputs), generated.monoid, generated.result_parts
    early, late, (sample,) = generated.early, generated.late, generated.samples(1)
    with writer.function("identity", "state"):
        writer.put("%state", monoid.identity)
    with writer.function("merge", "state", "late"):
        writer.get("%state", early)
        writer.get("%late", late)
        writer.put("%state", monoid.merged(early, late))
    for count in counts:
        with writer.function(f"absorb_{count}", "state", "samples"):
            writer.get("%state", early)
            for j, own in enumerate(generated.samples(count)):
                writer.get("%samples", own, j * generated.words)
            writer.put("%state", generated.absorbed(count))
    with writer.function("write", "state", "out", place=True):
        writer.get("%state", early)
        writer.store(generated, parts)
    if generated.neutral:
        with writer.function("neutral", "sample"):
            writer.put("%sample", generated.neutral)
        with writer.function("prepend", "state", "sample"):
            writer.get("%state", early)
            writer.get("%sample", sample)
            writer.put("%state", monoid.prepended(sample, early))
    if inputs.loader.frame:
        with writer.function("finish", "state", "result"):
            writer.get("%state", early)
            writer.put("%result", parts)
        with writer.function("store", "result", "out", place=True):
            writer.get("%result", finished := leaves("result", (x.code for x in parts)))
            writer.store(generated, finished)
    constants = {
        "batch": generated.batch,
        "sample_words": word_count(generated.sample),
        "result_words": word_count(x.code for x in parts),
        "has_numbers": bool(writer.numbers),
    }
    for name, value in constants.items():
        write_constant(inputs.module, f"dpreduce_{name}", int(value))
    with writer.function("keep_numbers", "inputs"):
        for x, place in writer.numbers.items():
            inputs.module.store(f"i64 {inputs.number(x)}", writer.generic, "%numbers", 8 * place)


class _Writer:
    def __init__(self, inputs: Inputs) -> None:
        self.module, self.generic = inputs.module, inputs.module.dialect.generic
        self.numbers: dict[Expression, int] = {}  # the place of each parameter in local memory

    @contextmanager
    def function(self, name: str, *pointers: str, place: bool = False) -> Iterator[None]:
        module = self.module
        arguments = [f"{self.generic} %{x}" for x in ("numbers", *pointers)]
        arguments += ["i64 %place"] * place
        head = f"{module.dialect.convention} void @dpreduce_{name}({', '.join(arguments)})"
        with module.function(f"{head} {INLINE}"):
            self.evaluate = Evaluation(module, 1, (), (), self._number)
            yield
            module.do("ret void")

    def _number(self, x: Expression) -> str:
        place = self.numbers.setdefault(x, len(self.numbers))
        return self.module.load("i64", self.generic, "%numbers", 8 * place)

    def get(self, pointer: str, fields: Sequence[Expression], first: int = 0) -> None:
        """These leaves then stand for the words from `first` on."""
        codes, known = [x.code for x in fields], self.evaluate.known
        words = [
            Expression("word", GPU_WORD, detail=(pointer, first + k))
            for k in range(word_count(codes))
        ]
        for word in words:
            offset = WORD_BYTES * word.detail[1]
            known[word] = self.module.load("i32", self.generic, pointer, offset, WORD_BYTES)
        for field, value in zip(fields, from_words(words, codes), strict=True):
            known[field] = self.evaluate(value)

    def put(self, pointer: str, values: Sequence[Expression]) -> None:
        for k, word in enumerate([self.evaluate(x) for x in as_words(values, GPU_WORD)]):
            self.module.store(f"i32 {word}", self.generic, pointer, WORD_BYTES * k, WORD_BYTES)

    def store(self, generated: Generated, parts: Sequence[Expression]) -> None:
        module, memory, remaining = self.module, self.module.dialect.memory, iter(parts)
        out = module.let(f"addrspacecast {self.generic} %out to {memory}")
        for result in generated.results:
            offset = self.evaluate(result.offset)
            at = module.moved(memory, out, module.plus_product(offset, "%place", result.scale))
            for k in range(len(result.parts)):
                size = size_of((part := next(remaining)).code)
                value = f"{type_of(part.code)} {self.evaluate(part)}"
                module.store(value, memory, at, k * size, size)
