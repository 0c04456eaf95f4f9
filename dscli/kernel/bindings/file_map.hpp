// A mapped file, from which the system copies many spans in one call. A read of our own would kill
// the process if the file had been cut, where the system's only fails.
#pragma once

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "rows/base.hpp"

namespace dscli {

class FileMap {
 public:
  // If the file cannot be mapped, every `copy` fails.
  FileMap(int descriptor, size_t size)
      : start_(mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0)), size_(size) {}
  FileMap(const FileMap&) = delete;
  ~FileMap() {
    if (start_ != MAP_FAILED) munmap(start_, size_);
  }

  // The spans of these rows, which start at their origins' positions, end to end.
  bool copy([[maybe_unused]] const std::vector<Row>& rows, [[maybe_unused]] u8* to) const {
#ifdef __linux__
    if (start_ == MAP_FAILED) return false;
    const pid_t self = getpid();
    for (size_t first = 0; first < rows.size(); first += GROUP) {
      const size_t count = std::min(GROUP, rows.size() - first);
      iovec spans[GROUP], whole{to, 0};
      for (size_t i = 0; i < count; ++i) {
        const size_t start = rows[first + i].origin.position, size = rows[first + i].size;
        if (start > size_ || size > size_ - start) return false;
        u8* const from = static_cast<u8*>(start_) + start;
        // Unlike a read, a prefetch cannot fault.
        for (size_t at = 0; at < std::min<size_t>(size + 63, 512); at += 64)
          __builtin_prefetch(from + at);
        spans[i] = {from, size};
        whole.iov_len += size;
      }
      if (process_vm_writev(self, spans, count, &whole, 1, 0) != ssize_t(whole.iov_len))
        return false;
      to += whole.iov_len;
    }
    return true;
#else
    return false;
#endif
  }

 private:
  static constexpr size_t GROUP = 128;
  void* start_;
  size_t size_;
};

}  // namespace dscli
