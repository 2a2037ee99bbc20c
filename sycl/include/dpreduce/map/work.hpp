// A map runs a loader for the sake of what that stores. This is how one is cut into jobs.
#pragma once

#include <dpreduce/loader.hpp>
#include <dpreduce/problem.hpp>

namespace dpreduce::map {

// The bytes from one position to the next.
constexpr i64 kUnit = 4;

// The positions are `rows` rows of `length`. A row is cut into `pieces` of at most `piece`.
struct Work {
  i64 first_job;  // a GPU gets very many jobs in several launches
  i64 rows, length, piece, pieces;
  u32 team_log2;  // the items that share a piece, on a GPU
};

}  // namespace dpreduce::map
