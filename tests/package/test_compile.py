"""How `dpreduce compile` finds its compiler. tests/kernels/test_headers.py builds with it."""

import pytest

from dpreduce._cli.main import main


@pytest.fixture(autouse=True)
def no_compiler(monkeypatch, tmp_path):
    monkeypatch.delenv("DPREDUCE_ICPX", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def fake_compiler(prefix, status):
    """It prints its arguments, and its status tells it from the others."""
    icpx = prefix / "bin" / "icpx"
    icpx.parent.mkdir(parents=True)
    icpx.write_text(f'#!/bin/sh\necho "$@"\nexit {status}\n')
    icpx.chmod(0o755)
    return icpx


def test_a_missing_compiler_is_explained(monkeypatch, capsys):
    assert main(["compile", "own.cpp"]) == 1
    assert "Install dpreduce from source" in capsys.readouterr().err
    monkeypatch.setenv("DPREDUCE_ICPX", "absent")
    assert main(["compile", "own.cpp"]) == 1
    assert "DPREDUCE_ICPX is 'absent'" in capsys.readouterr().err


def test_the_order_in_which_compilers_are_chosen(monkeypatch, tmp_path):
    fake_compiler(tmp_path, 10)
    fake_compiler(tmp_path / "dpreduce/dpcpp-2026.0.0", 11)  # an interrupted download
    assert main(["compile", "own.cpp"]) == 10
    for version, status in ("2025.10.0", 12), ("2025.3.2", 13):
        fake_compiler(tmp_path / f"dpreduce/dpcpp-{version}", status)
        (tmp_path / f"dpreduce/dpcpp-{version}/.complete").touch()
    assert main(["compile", "own.cpp"]) == 12
    monkeypatch.setenv("DPREDUCE_ICPX", str(fake_compiler(tmp_path / "chosen", 14)))
    assert main(["compile", "own.cpp"]) == 14


@pytest.mark.parametrize("flag, links", [("-O3", True), ("-c", False)])
def test_only_a_link_gets_the_linkers_flags(tmp_path, capfd, flag, links):
    fake_compiler(tmp_path, 0)
    assert main(["compile", "own.cpp", flag, "-o", "own"]) == 0
    words = capfd.readouterr().out.split()
    assert words[-4:] == ["own.cpp", flag, "-o", "own"]
    assert "-fp-model=precise" in words
    assert (f"-rpath={tmp_path.resolve() / 'lib'}" in words) == links
