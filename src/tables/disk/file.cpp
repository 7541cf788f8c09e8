#include "tables/disk/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

namespace hotrow::disk {
namespace {

int flags_of(File::Mode mode) {
  // Without O_NONBLOCK, opening a pipe would wait for its other end.
  constexpr int kAlways = O_CLOEXEC | O_NONBLOCK;
  switch (mode) {
    case File::Mode::kRead:
      return kAlways | O_RDONLY;
    case File::Mode::kUpdate:
      return kAlways | O_RDWR | O_NOFOLLOW;
    case File::Mode::kCreate:
      return kAlways | O_RDWR | O_NOFOLLOW | O_CREAT | O_TRUNC;
    default:
      return kAlways | O_RDONLY | O_DIRECTORY;
  }
}

}  // namespace

File::File(Path path, Mode mode)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags_of(mode), 0666)) {
  if (descriptor_ < 0) fail();
}

File::~File() {
  if (is_locked_) flock(descriptor_, LOCK_UN);  // A forked child may still have the descriptor
  close(descriptor_);
}

void File::fail() const {
  throw std::filesystem::filesystem_error("DiskTables", path_, {errno, std::generic_category()});
}

File::Status File::status() const {
  struct stat found{};
  if (fstat(descriptor_, &found) != 0) fail();
#ifdef __APPLE__
  const timespec written = found.st_mtimespec;
#else
  const timespec written = found.st_mtim;
#endif
  return {found.st_size, written.tv_sec, written.tv_nsec};
}

void File::expect_random_reads() const {
#ifdef __APPLE__
  fcntl(descriptor_, F_RDAHEAD, 0);
#else
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
  fcntl(descriptor_, F_SETFL, O_NOATIME);  // Only a file's owner may
#endif
}

void File::read(std::int64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const auto done = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (done == 0) damaged(path_, "it ends before byte ", offset + std::ssize(bytes));
    if (done < 0 && errno != EINTR) fail();
    offset += std::max<std::int64_t>(done, 0);
    bytes = bytes.subspan(std::max<std::int64_t>(done, 0));
  }
}

bool File::read_if_cached([[maybe_unused]] std::int64_t offset,
                          [[maybe_unused]] Bytes bytes) const {
#ifdef RWF_NOWAIT
  const iovec into{bytes.data(), bytes.size()};
  if (preadv2(descriptor_, &into, 1, offset, RWF_NOWAIT) == std::ssize(bytes)) return true;
  posix_fadvise(descriptor_, offset, std::ssize(bytes), POSIX_FADV_WILLNEED);
#endif
  return false;
}

void File::write(std::int64_t offset, ConstBytes bytes) const {
  while (!bytes.empty()) {
    const auto done = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (done < 0 && errno != EINTR) fail();
    offset += std::max<std::int64_t>(done, 0);
    bytes = bytes.subspan(std::max<std::int64_t>(done, 0));
  }
}

void File::shorten(std::int64_t bytes) const {
  if (status().bytes > bytes && ftruncate(descriptor_, bytes) != 0) fail();
}

void File::sync() const {
#ifdef __APPLE__
  if (fcntl(descriptor_, F_FULLFSYNC) == 0) return;
#endif
  // Some network and container file systems cannot sync a folder.
  if (fsync(descriptor_) != 0 && errno != EINVAL && errno != ENOTSUP && errno != ENOSYS) fail();
}

bool File::try_lock() {
  is_locked_ = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  if (!is_locked_ && errno != EWOULDBLOCK) fail();
  return is_locked_;
}

}  // namespace hotrow::disk
