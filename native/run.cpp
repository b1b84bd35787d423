// Checks a request, gives it memory, and calls the plan's kernels for each batch.
#include "run.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <stdexcept>

#include "float_mode.h"
#include "team.h"

#if defined(SKORT_GUARD_PAGES)
#include "guarded_arena.h"
#else
#include "arena.h"
#endif

namespace skort {
namespace {

constexpr Int kMaxThreads = 256, kMaxBytes = Int{1} << 46;
constexpr Int kInt32 = 6, kInt64 = 7;

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Int divide_up(Int a, Int b) { return (a + b - 1) / b; }

class Runner {
 public:
  Runner(const Plan& plan, const Request& request)
      : plan_(plan), request_(request), end_(request.n_epochs * request.n_rows) {
    // The time of a kernel is that on one thread.
    workers_.resize(request.times ? 1
                                  : std::clamp<Int>(request.n_threads, 1, kMaxThreads));
    check_inputs();
    bind_arguments();
    if (workers_.size() > 1) {
      team_.emplace(workers_.size(), [this](Int i, Int me) { run(tasks_[i], me); });
    }
  }

  void run() {
    counters_[kIsOrdered] = request_.order != nullptr;
    run(plan_.before);
    const Int size = plan_.step_loops ? request_.n_rows : request_.batch_size;
    for (Int epoch = 0; epoch < request_.n_epochs; ++epoch) {
      if (epoch) run(plan_.between_epochs);
      for (Int at = epoch * request_.n_rows, end = at + request_.n_rows; at < end;) {
        const Int rows = std::min(size, end - at);
        counters_[kPosition] = at;
        counters_[kBatchRows] = rows;
        counters_[kEntries] = plan_.step_loops ? 0 : count_entries(at, at + rows);
        run(plan_.step);
        at += rows;
      }
      counters_[kEpoch] = epoch;
      counters_[kKeptEpoch] = request_.keeps_epochs ? epoch : 0;
      run(plan_.after_epoch);
      if (request_.keeps_epochs || epoch == request_.n_epochs - 1) run(plan_.after);
    }
  }

 private:
  using Counters = std::array<Int, kCounters>;

  struct Task {
    const Job* job;
    Int chunk, begin, end;
  };

  // A thread's own arguments: without their increments, and as kernels get them.
  struct Worker {
    std::vector<Int> bases, arguments;
  };

  // Checks that every row that a step will read is there.
  void check_inputs() {
    std::uint64_t last = request_.order ? 0 : end_ - 1;
    for (Int i = 0; request_.order && i < end_; ++i) {
      last = std::max(last, std::uint64_t(request_.order[i]));
    }
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      const auto& [type, kind, size] = plan_.inputs[i];
      const Tensor* given = &request_.inputs[i];
      require(given->type == type, "An input has the wrong type.");
      if (kind == Input::whole) {
        require(given->size == size, "An input has the wrong size.");
      } else if (kind != Input::indices) {
        const Int n_rows =
            kind == Input::sparse ? given[2].size - 1 : given->size / size;
        const std::uint64_t needed = kind == Input::sequential ? end_ - 1 : last;
        require(n_rows > 0 && needed < std::uint64_t(n_rows),
                "A row number is out of range.");
      }
    }
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      if (plan_.inputs[i].kind == Input::sparse) find_entries(&request_.inputs[i]);
    }
  }

  // Notes where the stored entries of the row at each position begin and end.
  void find_entries(const Tensor* csr) {
    const auto* starts = static_cast<const std::int32_t*>(csr[2].data);
    const Int n_entries = std::min(csr[0].size, csr[1].size);
    entry_ranges_.resize(end_);
    for (Int at = 0; at < end_; ++at) {
      const Int row = request_.order ? request_.order[at] : at;
      const auto [begin, end] = entry_ranges_[at] = {starts[row], starts[row + 1]};
      require(
          0 <= begin && begin <= end && end <= n_entries,
          "The sparse matrix is malformed: its indptr is out of range or decreases.");
    }
    for (Int at = 0, rows; at < end_; at += rows) {
      rows = std::min(request_.batch_size, request_.n_rows - at % request_.n_rows);
      max_entries_ = std::max(max_entries_, count_entries(at, at + rows));
    }
  }

  Int count_entries(Int from, Int to) const {
    Int total = 0;
    for (Int at = from; !entry_ranges_.empty() && at < to; ++at) {
      total += entry_ranges_[at][1] - entry_ranges_[at][0];
    }
    return total;
  }

  void bind_arguments() {
    const auto bytes = [&](Int n, Int each) {
      n = (n / plan_.row_multiple + 1) * plan_.row_multiple;
      if (each > kMaxBytes / n) throw std::bad_alloc();
      return n * each;
    };
    std::vector<Int> sizes;
    for (const Slot& slot : plan_.slots) {
      const Int rows = std::min(request_.batch_size, request_.n_rows);
      sizes.insert(sizes.end(), slot.is_per_thread ? workers_.size() : 1,
                   slot.bytes + bytes(rows, slot.bytes_per_row) +
                       bytes(max_entries_, slot.bytes_per_entry));
    }
    const std::vector<char*> slots = arena_.allocate(sizes);
    const Int n_ordered = request_.order ? end_ : 0, n_ranges = entry_ranges_.size();
    std::vector<char*> buffers{
        nullptr,
        arena_.borrow({kInt64, const_cast<Int*>(request_.order), n_ordered}, false),
        arena_.borrow({kInt32, entry_ranges_.data(), 2 * n_ranges}, false)};
    for (const Tensor& x : request_.inputs) buffers.push_back(arena_.borrow(x, false));
    for (const Tensor& x : request_.outputs) buffers.push_back(arena_.borrow(x, true));
    const std::size_t n_borrowed = buffers.size();
    for (std::size_t thread = 0; thread < workers_.size(); ++thread) {
      buffers.resize(n_borrowed);
      auto next = slots.begin();
      for (const Slot& slot : plan_.slots) {
        buffers.push_back(next[slot.is_per_thread ? thread : 0]);
        next += slot.is_per_thread ? workers_.size() : 1;
      }
      Worker& worker = workers_[thread];
      worker.bases.reserve(plan_.arguments.size());
      for (const Argument& x : plan_.arguments) {
        worker.bases.push_back(Int(std::uintptr_t(buffers[x.buffer]) + x.constant));
      }
      worker.arguments = worker.bases;
    }
    counters_[kEnd] = end_;
  }

  void run(const Stages& stages) {
    for (const std::vector<Job>& stage : stages) {
      tasks_.clear();
      for (const Job& job : stage) add_tasks(job);
      if (team_ && tasks_.size() > stage.size()) {
        share_out();
      } else {
        for (const Task& task : tasks_) run(task, 0);
      }
      require(!has_failed_,
              "The sparse matrix is malformed: a column index is out of range.");
    }
  }

  void add_tasks(const Job& job) {
    const Int rows = job.rows ? job.rows : counters_[kBatchRows];
    Int n = 1;
    if (job.max_chunks) {  // a power of two, which 2, 4 or 8 threads share evenly
      while (2 * n <= job.max_chunks && 2 * n * job.min_chunk_rows <= rows) n *= 2;
      counters_[kChunks] = n;
    } else if (team_ && job.min_chunk_rows) {
      n = std::clamp<Int>(rows / job.min_chunk_rows, 1, workers_.size());
    }
    for (Int chunk = 0, begin = 0, end; chunk < n; ++chunk, begin = end) {
      const Int unit = plan_.row_multiple;
      end = chunk == n - 1 ? rows : (rows * (chunk + 1) / n + unit / 2) / unit * unit;
      tasks_.push_back({&job, chunk, begin, end});
    }
  }

  // A thread gets the same rows in every step, and so finds their data in its cache.
  void share_out() {
    const Int n_threads = workers_.size();
    const auto owner = [&](const Task& task) {
      const Int rows = task.job->rows ? task.job->rows : counters_[kBatchRows];
      return (task.begin + task.end - 1) * n_threads / (2 * rows);
    };
    std::swap(tasks_, unsorted_);
    tasks_.clear();
    ends_.clear();
    for (Int thread = 0; thread < n_threads; ++thread) {
      for (const Task& task : unsorted_) {
        if (owner(task) == thread) tasks_.push_back(task);
      }
      ends_.push_back(tasks_.size());
    }
    team_->run(ends_);
  }

  void run(const Task& task, Int thread) {
    const Job& job = *task.job;
    Counters counters = counters_;
    counters[kChunk] = task.chunk;
    for (Int at = task.begin; at < task.end; at += counters[kTileRows]) {
      Int rows = task.end - at;
      if (job.tile_rows && rows > job.tile_rows) {  // the tiles are about equal
        const Int n_tiles = divide_up(rows, job.tile_rows);
        rows = divide_up(rows, n_tiles * plan_.row_multiple) * plan_.row_multiple;
      }
      counters[kTileStart] = at;
      counters[kTileRows] = rows;
      if (!job.rows) counters[kPosition] = counters_[kPosition] + at;
      for (Int i = job.first_call; i < job.end_call; ++i) {
        call(i, workers_[thread], counters);
      }
      ++counters[kTile];
    }
  }

  void call(Int number, Worker& worker, const Counters& counters) {
    using Clock = std::chrono::steady_clock;
    const auto& [kernel, first, first_increment, end_increment] = plan_.calls[number];
    for (Int i = first_increment; i < end_increment; ++i) {
      const auto& [argument, counter, step] = plan_.increments[i];
      worker.arguments[argument] = worker.bases[argument] + step * counters[counter];
    }
    const Clock::time_point start = request_.times ? Clock::now() : Clock::time_point();
    if (invoke(kernel, worker.arguments.data() + first)) has_failed_ = true;
    if (!request_.times) return;
    request_.times[2 * number] +=
        std::chrono::duration<double>(Clock::now() - start).count();
    request_.times[2 * number + 1] += counters[kTileStart] == 0;
  }

  // Clang's check of function types would read the bytes before the generated code.
  __attribute__((no_sanitize("undefined"))) static int invoke(Int kernel,
                                                              Int* arguments) {
    return reinterpret_cast<int (*)(const Int*)>(kernel)(arguments);
  }

  const Plan& plan_;
  const Request& request_;
  const Int end_;
  std::vector<std::array<std::int32_t, 2>> entry_ranges_;
  Int max_entries_ = 0;
  Arena arena_;
  Counters counters_{};
  std::vector<Worker> workers_;
  std::vector<Task> tasks_, unsorted_;
  std::vector<Int> ends_;
  std::atomic<bool> has_failed_{false};
  std::optional<Team> team_;
};

}  // namespace

void run(const Plan& plan, const Request& request) {
  const FloatMode mode;
  Runner(plan, request).run();
}

}  // namespace skort
