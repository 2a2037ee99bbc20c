// Runs a planned call in the host's loops and threads.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/simd/schedule.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "catalog.hpp"
#include "gil.hpp"
#include "threads.hpp"

namespace dpreduce {

namespace nb = nanobind;

template <class T>
T unpack(const nb::bytes& packed) {
  if (packed.size() != sizeof(T)) throw std::invalid_argument("a packed struct has the wrong size");
  return load<T>(packed.c_str());
}

inline const catalog::Entry& require_loop(const char* name) {
  const catalog::Entry* const entry = catalog::find_loop(name);
  if (!entry) throw std::invalid_argument(std::string("this build has no loop ") + name);
  return *entry;
}

// One planned reduction, ready to run on any arrays with its layout.
class HostCall {
 public:
  HostCall(const char* loop, const nb::bytes& problem, const nb::bytes& schedule,
           const nb::bytes& table, const nb::bytes& shifts, bool normalises)
      : loop_(require_loop(loop).loop),
        problem_(unpack<Problem>(problem)),
        schedule_(unpack<simd::Schedule>(schedule)),
        table_(table.size() / sizeof(Dim)),
        shifts_(unpack<Shifts>(shifts)),
        second_(normalises ? Finish::kApply : Finish::kSecondPass) {
    if (!table_.empty()) std::memcpy(table_.data(), table.c_str(), table_.size() * sizeof(Dim));
  }

  void run(std::uintptr_t in, std::uintptr_t other, std::uintptr_t mask, std::uintptr_t out,
           std::uintptr_t partials, int thread_count) const {
    const auto at = [](std::uintptr_t address) { return reinterpret_cast<char*>(address); };
    const Buffers buffers{{at(in + shifts_.in), at(other + shifts_.other), at(mask + shifts_.mask)},
                          at(out + shifts_.out),
                          at(partials),
                          nullptr,
                          table_.data()};
    Problem problem = problem_;
    const auto pass = [&](int count) {
      threads::run(schedule_.jobs(problem), count,
                   [&](i64 job) { loop_(&buffers, &problem, &schedule_, job); });
    };
    pass(thread_count);
    if (problem.finish == Finish::kFirstPass) {
      problem.finish = second_;
      const i64 states = problem.splits() * problem.kept.outer_count * problem.kept.inner.size;
      pass(second_ == Finish::kSecondPass && states < kStatesWorthThreads ? 1 : thread_count);
    }
  }

 private:
  static constexpr i64 kStatesWorthThreads = 4096;

  catalog::Loop loop_;
  Problem problem_;
  simd::Schedule schedule_;
  std::vector<Dim> table_;
  Shifts shifts_;
  Finish second_;
};

// One step of a planned product.
class HostGemm {
 public:
  HostGemm(const char* loop, const nb::bytes& problem)
      : loop_(require_loop(loop).loop), problem_(unpack<gemm::Problem>(problem)) {}

  // The call's offsets count from its first operand.
  void run(std::uintptr_t first_operand, const nb::bytes& packed_call, int thread_count) const {
    const auto call = unpack<gemm::Call>(packed_call);
    char* const base = reinterpret_cast<char*>(first_operand);
    const gemm::Buffers buffers{base, base, base, base, base};
    const WithoutGil released;
    threads::run(problem_.jobs, thread_count,
                 [&](i64 job) { loop_(&buffers, &call, &problem_, job); });
  }

 private:
  catalog::Loop loop_;
  gemm::Problem problem_;
};

}  // namespace dpreduce
