#include "threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace threads {
namespace {

#if defined(__linux__)
struct Affinity {
  cpu_set_t cpus{};

  static Affinity current() {
    Affinity affinity;
    sched_getaffinity(0, sizeof affinity.cpus, &affinity.cpus);
    return affinity;
  }
  int count() const { return CPU_COUNT(&cpus); }
  void follow(const Affinity& leader) {
    if (CPU_EQUAL(&cpus, &leader.cpus)) return;
    cpus = leader.cpus;
    sched_setaffinity(0, sizeof cpus, &cpus);
  }
};
#else
struct Affinity {
  static Affinity current() { return {}; }
  int count() const { return 0; }
  void follow(const Affinity&) {}
};
#endif

// Waking a sleeping thread costs about as much as reducing a megabyte, so look for a while first.
template <class Ready>
void spin_briefly(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

// Decides when a run has to stop. Only the calling thread may ask whether it was interrupted.
class Watch {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  explicit Watch(bool (*interrupted)()) : interrupted_(interrupted) {}

  bool should_stop() {
    if (!stopped() && std::this_thread::get_id() == caller_) {
      const auto now = std::chrono::steady_clock::now();
      if (due_ == decltype(due_){}) due_ = now + kInterval;  // a small call never reads the clock
      if (now >= due_) {
        stopped_ = interrupted_();
        due_ = std::chrono::steady_clock::now() + kInterval;
      }
    }
    return stopped();
  }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

 private:
  bool (*interrupted_)();
  const std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point due_{};
  std::atomic<bool> stopped_{false};
};

// Of the run that this thread works for.
thread_local Watch* current_watch = nullptr;

struct Work {
  // Neighbouring jobs go to one thread, which keeps its streams long and its cache warm. Threads
  // that wrote side by side would also each clear the same fresh huge page.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };
  std::vector<Share> shares;
  const std::function<void(std::int64_t)>& body;
  Watch& watch = *current_watch;
  Affinity affinity = Affinity::current();
  std::fenv_t float_modes{};

  Work(std::int64_t jobs, int count, const std::function<void(std::int64_t)>& body)
      : shares(count), body(body) {
    for (int i = 0; i < count; ++i) {
      shares[i].next = jobs * i / count;
      shares[i].end = jobs * (i + 1) / count;
    }
  }

  // A thread's own share, and then what is left of the others'.
  void drain(std::size_t own) {
    for (std::size_t i = 0; i < shares.size(); ++i) {
      Share& share = shares[(own + i) % shares.size()];
      for (std::int64_t job;
           (job = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        body(job);
        if (watch.should_stop()) return;
      }
    }
  }
};

class Pool {
 public:
  void run(Work& work, int helpers) {
    // A second caller, or a signal handler of the first, works alone: the processors are taken.
    if (taken_.exchange(true)) return work.drain(0);
    hire(helpers);
    std::fegetenv(&work.float_modes);
    std::unique_lock<std::mutex> lock(mutex_);
    work_ = &work;
    vacancies_ = helpers;
    lock.unlock();
    for (int i = 0; i < helpers; ++i) posted_.notify_one();

    work.drain(0);
    lock.lock();
    vacancies_ = 0;
    lock.unlock();
    spin_briefly([&] { return busy_ == 0; });
    lock.lock();
    while (!finished_.wait_for(lock, Watch::kInterval, [&] { return busy_ == 0; })) {
      lock.unlock();
      work.watch.should_stop();
      lock.lock();
    }
    taken_ = false;
  }

 private:
  void hire(int helpers) {
    try {
      for (; workers_ < helpers; ++workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {
      // Out of threads: those that exist share the jobs.
    }
  }

  void serve() {
    Affinity affinity = Affinity::current();
    while (true) {
      spin_briefly([&] { return vacancies_ > 0; });
      std::unique_lock<std::mutex> lock(mutex_);
      posted_.wait(lock, [&] { return vacancies_ > 0; });
      const int place = vacancies_--;
      ++busy_;
      Work& work = *work_;
      lock.unlock();

      affinity.follow(work.affinity);
      // With other flush-to-zero or rounding modes, a result would depend on who ran the job.
      std::fesetenv(&work.float_modes);
      current_watch = &work.watch;
      work.drain(place);

      lock.lock();
      vacancies_ = 0;
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::atomic<bool> taken_{false};
  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  Work* work_ = nullptr;
  std::atomic<int> vacancies_{0}, busy_{0};  // changed under mutex_, and watched without it
  int workers_ = 0;
};

// Never destroyed: its workers outlive main. A forked child has none of them, so it starts anew.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

int available() {
  const int allowed = Affinity::current().count();
  return allowed ? allowed : std::max(1u, std::thread::hardware_concurrency());
}

bool run(std::int64_t jobs, int count, const std::function<void(std::int64_t)>& body,
         bool (*interrupted)()) {
  Watch watch(interrupted);
  Watch* const outer = std::exchange(current_watch, &watch);  // a signal handler may call again
  if (count > 1 && jobs > 1) {
    count = static_cast<int>(std::min<std::int64_t>(count, jobs));
    Work work(jobs, count, body);
    pool->run(work, count - 1);
  } else {
    for (std::int64_t job = 0; job < jobs && !(job && watch.should_stop()); ++job) body(job);
  }
  current_watch = outer;
  return !watch.stopped();
}

bool should_stop() { return current_watch->should_stop(); }

}  // namespace threads
