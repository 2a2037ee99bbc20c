// A pool of worker threads that follows the caller's CPU affinity and survives fork.
//
// Jobs run with the GIL released. The calling thread runs Python's signal handlers ten times a
// second, between jobs and inside a product's.
#pragma once

#include <cstdint>
#include <functional>

namespace threads {

// The processors that the calling thread may run on.
int available();

// Calls body(0) ... body(jobs - 1), on this thread and at most `count - 1` others. This thread
// asks `interrupted` ten times a second. If it is, the rest is left undone and the result is false.
[[nodiscard]] bool run(std::int64_t jobs, int count, const std::function<void(std::int64_t)>& body,
                       bool (*interrupted)());

// For a long job to ask, now and then.
bool should_stop();

}  // namespace threads
