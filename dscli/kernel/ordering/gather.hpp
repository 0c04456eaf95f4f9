// Takes rows from several slots, a block at a time: in turn to interleave, or at random to mix.
#pragma once

#include "ordering/random.hpp"

namespace dscli {

class Gatherer {
 public:
  std::vector<u64> taken;   // from each slot
  u64 wanted = UINT64_MAX;  // no more rows than this are still to be taken

  Gatherer(size_t slots, u64 block) : taken(slots), slots_(slots), block_(block), left_(block) {}

  void draw_by(const std::vector<double>& weights, u32 first, u32 second) {
    draws_.emplace(weights, first, second);
    end_visit();
  }

  // The batch must live until `gather` asks for this slot again.
  void supply(const Batch* batch) {
    slots_[current_].at = batch->rows.data();
    slots_[current_].end = batch->rows.data() + batch->rows.size();
  }

  void end_visit() {
    current_ = draws_ ? (*draws_)() : current_ + 1 == slots_.size() ? 0 : current_ + 1;
    left_ = block_;
  }

  void retire() {
    slots_[current_].retired = true;
    // The last slot's rows come out in order whatever is drawn, and its odds may be tiny.
    if (++retired_ + 1 == slots_.size()) draws_.reset();
    end_visit();
  }

  // Copies rows until about `limit` bytes are out (-1), or the visited slot has none (that slot).
  i64 gather(size_t limit, Batch& out) {
    // Bounding the visits keeps a long run of discarded draws interruptible.
    for (size_t visits = 0; visits < limit && out.is_below(limit); ++visits) {
      Slot& slot = slots_[current_];
      for (; left_ && !slot.retired; --left_) {
        if (!wanted) return -1;
        if (slot.at == slot.end) return i64(current_);
        out.copy(*slot.at++);
        ++taken[current_], --wanted;
      }
      end_visit();
    }
    return -1;
  }

 private:
  struct Slot {
    const Row *at = nullptr, *end = nullptr;
    bool retired = false;
  };
  std::vector<Slot> slots_;
  u64 block_, left_;
  size_t current_ = 0, retired_ = 0;
  std::optional<WeightedDraws> draws_;
};

}  // namespace dscli
