#include "run.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>

#include "float_mode.h"
#include "team.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace skort {
namespace {

constexpr Int kMaxThreads = 256;
constexpr Int kMaxBytes = Int{1} << 46;

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Int divide_up(Int a, Int b) { return (a + b - 1) / b; }

// As numpy does for large arrays: it saves most of the page faults and TLB misses.
void use_huge_pages([[maybe_unused]] char* start, [[maybe_unused]] Int bytes) {
#if defined(__linux__)
  const Int skipped = -std::uintptr_t(start) & ((1 << 16) - 1);
  if (bytes >= 4 << 20) madvise(start + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

// Checks that every row that a step will read is there.
void check_inputs(const Plan& plan, const Request& request) {
  Int n_rows = request.order ? 0 : request.n_positions;
  if (request.order) {
    std::uint64_t last = 0;
    for (Int i = 0; i < request.n_positions; ++i) {
      last = std::max(last, std::uint64_t(request.order[i]));
    }
    require(last < std::uint64_t(kMaxBytes), "A row number is out of range.");
    n_rows = Int(last) + 1;
  }
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    const auto& [type, kind, size] = plan.inputs[i];
    const Tensor* given = &request.inputs[i];
    require(given->type == type, "An input has the wrong type.");
    if (kind == Input::whole) {
      require(given->size == size, "An input has the wrong size.");
    } else if (kind == Input::sparse) {
      require(given[2].size > n_rows, "A row number is out of range.");
    } else if (kind != Input::indices) {
      const Int needed = kind == Input::indexed ? n_rows : request.n_positions;
      require(given->size / size >= needed, "A row number is out of range.");
    }
  }
}

class Runner {
 public:
  Runner(const Plan& plan, const Request& request)
      : plan_(plan),
        request_(request),
        buffers_(plan.buffers),
        operations_(plan.operations),
        arithmetic_(plan.arithmetic),
        numbers_(plan.n_numbers) {
    call_.plan = &plan;
    call_.buffers = buffers_.data();
    call_.operations = operations_.data();
    call_.arithmetic = arithmetic_.data();
    call_.inputs = request.inputs.data();
    call_.outputs = request.outputs.data();
    call_.order = request.order;
    call_.n_positions = request.n_positions;
    if (plan.sparse_input != kNone) {
      const Tensor* X = &request.inputs[plan.sparse_input];
      call_.sparse = {X[0].data, static_cast<const std::int32_t*>(X[1].data),
                      static_cast<const std::int32_t*>(X[2].data),
                      std::min(X[0].size, X[1].size),
                      plan.inputs[plan.sparse_input].size};
    }
    allocate();
    bind_operands();
    // The time of an instruction is that on one thread.
    n_threads_ = request.times ? 1 : std::clamp<Int>(request.n_threads, 1, kMaxThreads);
    if (n_threads_ > 1) {
      team_.emplace(n_threads_, [this](Int i) { run(*tasks_[i].job, tasks_[i].rows); });
    }
  }

  void run() {
    run(plan_.before);
    const auto& step = plan_.step;
    if (step.size() == 1 && step[0].size() == 1 && !step[0][0].tile &&
        !request_.times) {
      // A step of one row is so short that looking through stages and jobs would tell.
      const Instruction* first = &plan_.instructions[step[0][0].instructions.begin];
      const Instruction* end = plan_.instructions.data() + step[0][0].instructions.end;
      for_steps([&] {
        for (const Instruction* in = first; in != end; ++in) {
          in->kernel(*in, call_, {0, call_.size(in->extent)});
        }
      });
    } else {
      for_steps([&] { run(step); });
    }
    run(plan_.after);
  }

 private:
  struct Task {
    const Job* job;
    Range rows;
  };

  template <class Step>
  void for_steps(Step step) {
    while (call_.position < call_.n_positions) {
      const Int rows = call_.sizes[Size::batch] = rows_from(call_.position);
      if (plan_.uses_entries) {
        call_.sizes[Size::entries] =
            std::min(entries_from(call_.position), max_entries_);
      }
      step();
      if (const char* error = call_.error) throw std::invalid_argument(error);
      call_.position += rows;
    }
  }

  Int rows_from(Int position) const {
    return std::min(request_.batch_size, request_.n_positions - position);
  }

  Int entries_from(Int position) {
    Int total = 0;
    for (Int at = position, end = at + rows_from(at); at < end; ++at) {
      const Range entries = call_.entries_at(at);
      total += entries.end - entries.begin;
    }
    return total;
  }

  // With room for a map's last block, be it of rows or of vectors.
  Int bytes_of(const Buffer& x) const {
    if (x.rows.fixed == 1 && x.columns == 1) return kLine;
    const Int rows =
        x.rows.fixed == 1 ? 1 : divide_up(call_.size(x.rows), kBlock) * kBlock;
    const Int row_bytes = x.stride * (x.type == Type::f32 ? 4 : 8);
    if (rows > kMaxBytes / row_bytes) throw std::bad_alloc();
    return (divide_up(rows * row_bytes, kLine) + kBlock - 1) * kLine;
  }

  // Lays the slots end to end, each as large as its largest buffer is in this call.
  void allocate() {
    for (Int at = 0; plan_.uses_entries && at < call_.n_positions;
         at += rows_from(at)) {
      max_entries_ = std::max(max_entries_, entries_from(at));
    }
    call_.sizes[Size::batch] = rows_from(0);
    call_.sizes[Size::entries] = max_entries_;
    std::vector<Int> starts(buffers_.size() + 1);
    for (const Buffer& x : buffers_) {
      if (x.slot == kNone) continue;
      starts[x.slot + 1] = std::max(starts[x.slot + 1], bytes_of(x));
    }
    for (std::size_t i = 1; i < starts.size(); ++i) {
      if ((starts[i] += starts[i - 1]) > kMaxBytes) throw std::bad_alloc();
    }
    arena_.reset(static_cast<char*>(std::malloc(starts.back() + kLine - 1)));
    if (!arena_) throw std::bad_alloc();
    char* base = arena_.get() + (-std::uintptr_t(arena_.get()) & (kLine - 1));
    use_huge_pages(base, starts.back());
    for (Buffer& x : buffers_) {
      x.data = x.slot == kNone ? static_cast<char*>(request_.inputs[x.input].data)
                               : base + starts[x.slot];
    }
  }

  void bind_operands() {
    const auto number = [&](Int i) {
      return i < 0 ? &numbers_[~i] : reinterpret_cast<double*>(buffers_[i].data);
    };
    for (Operation& op : operations_) {
      op.address = op.operand < 0 ? ~op.operand * kBlock * kLine
                                  : std::uintptr_t(buffers_[op.operand].data);
      if (op.factor != kNone) op.factor_address = number(op.factor);
    }
    for (Arithmetic& op : arithmetic_) {
      std::transform(op.operands, op.operands + 4, op.addresses, number);
    }
  }

  void run(const std::vector<Stage>& stages) {
    for (const Stage& stage : stages) {
      if (team_ && (stage.size() > 1 || (stage.size() && stage[0].tile))) {
        share_out(stage);
        team_->run(ends_);
        continue;
      }
      for (const Job& job : stage) {
        if (job.tile) {
          for_tiles(job, 0, 1, [&](Range rows) { run(job, rows); });
        } else {
          run(job, {});
        }
      }
    }
  }

  // Gives each thread the same part of every job's rows. No result depends on the cuts.
  void share_out(const Stage& stage) {
    tasks_.clear();
    ends_.clear();
    for (Int thread = 0; thread < n_threads_; ++thread) {
      for (const Job& job : stage) {
        if (job.tile) {
          for_tiles(job, thread, n_threads_,
                    [&](Range rows) { tasks_.push_back({&job, rows}); });
        } else if (thread == 0) {
          tasks_.push_back({&job, {}});
        }
      }
      ends_.push_back(Int(tasks_.size()));
    }
  }

  template <class Visit>
  void for_tiles(const Job& job, Int part, Int n_parts, Visit visit) const {
    const Int rows = call_.size(plan_.instructions[job.instructions.begin].extent);
    const Int per_part = divide_up(rows, n_parts * std::max(job.tile, kTileRows));
    const auto cut = [&](Int i) {
      if (i == per_part * n_parts) return rows;
      const Int even = Int(double(rows) * double(i) / double(per_part * n_parts));
      return std::min(rows, (even + kTileRows / 2) / kTileRows * kTileRows);
    };
    for (Int i = part * per_part; i < (part + 1) * per_part; ++i) {
      if (const Range tile{cut(i), cut(i + 1)}; tile.begin < tile.end) visit(tile);
    }
  }

  void run(const Job& job, Range tile) {
    const Instruction* all = plan_.instructions.data();
    for (Int i = job.instructions.begin; i < job.instructions.end; ++i) {
      const Range rows = job.tile ? tile : Range{0, call_.size(all[i].extent)};
      if (!request_.times) {
        all[i].kernel(all[i], call_, rows);
        continue;
      }
      using Clock = std::chrono::steady_clock;
      const Clock::time_point start = Clock::now();
      all[i].kernel(all[i], call_, rows);
      request_.times[2 * i] +=
          std::chrono::duration<double>(Clock::now() - start).count();
      request_.times[2 * i + 1] += rows.begin == 0;
    }
  }

  const Plan& plan_;
  const Request& request_;
  std::vector<Buffer> buffers_;
  std::vector<Operation> operations_;
  std::vector<Arithmetic> arithmetic_;
  std::vector<double> numbers_;
  std::unique_ptr<char, void (*)(void*)> arena_{nullptr, std::free};
  Call call_{};
  Int max_entries_ = 0, n_threads_ = 1;
  std::vector<Task> tasks_;
  std::vector<Int> ends_;
  std::optional<Team> team_;
};

}  // namespace

void run(const Plan& plan, const Request& request) {
  check_inputs(plan, request);
  const FloatMode mode;
  Runner(plan, request).run();
}

}  // namespace skort
