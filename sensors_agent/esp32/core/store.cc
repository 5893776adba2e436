#include "store.h"

#include <string.h>

#include "crypto.h"

namespace escnas {
namespace {

constexpr uint32_t kFormat = 1;

void seal(Record* record) {
  uint8_t digest[kDigestBytes] = {};
  sha256(record, offsetof(Record, check), digest);
  memcpy(record->check, digest, sizeof record->check);
}

bool is_erased(const uint8_t* bytes) {
  for (size_t i = 0; i < sizeof(Record); ++i) {
    if (bytes[i] != 0xff) return false;
  }
  return true;
}

}  // namespace

Store::Store(Board& board, const Setup& setup)
    : board_(board),
      flash_(setup.flash),
      slot_bytes_((setup.flash_bytes - kRecordBytes) / 3 / kSectorBytes * kSectorBytes) {
  record.format = kFormat, record.fallback = 1;
  for (size_t offset = 0; offset < kRecordBytes; offset += sizeof(Record)) {
    Record found;
    memcpy(&found, flash_ + offset, sizeof found);
    if (found.format != kFormat || found.sequence <= record.sequence) continue;
    seal(&found);
    if (!memcmp(&found, flash_ + offset, sizeof found)) record = found, latest_ = offset;
  }
}

bool Store::save() {
  ++record.sequence;
  seal(&record);
  size_t next = latest_ + sizeof(Record);
  while (next % kSectorBytes && !is_erased(flash_ + next)) next += sizeof(Record);  // cut short
  // The other sector holds only older records.
  if (next % kSectorBytes == 0 && !board_.erase_sector(next %= kRecordBytes)) return false;
  const auto* bytes = reinterpret_cast<const uint8_t*>(&record);
  if (!board_.write(next, bytes, sizeof record) || memcmp(flash_ + next, bytes, sizeof record))
    return false;
  latest_ = next;
  return true;
}

bool Store::write_spare(size_t offset, const uint8_t* bytes, size_t size) {
  offset += offset_of(spare());
  return (offset % kSectorBytes || board_.erase_sector(offset)) &&
         board_.write(offset, bytes, size);
}

bool Store::make_current(uint8_t slot, uint64_t model) {
  const Record before = record;
  if (slot != record.current) {
    const bool is_going_back = slot == record.fallback;
    if (is_going_back || record.is_good || !record.models[record.fallback])
      record.fallback = record.current, record.is_fallback_unproven = !record.is_good;
    record.current = slot, record.is_good = is_going_back && !before.is_fallback_unproven;
  }
  record.models[slot] = model, record.models[spare()] = 0;
  record.trying = record.crashes = 0;
  if (save()) return true;
  const uint32_t sequence = record.sequence;
  record = before, record.sequence = sequence;
  return false;
}

void Store::drop_current() {
  const uint8_t dropped = record.current;
  record.models[dropped] = 0;
  record.current = record.fallback, record.fallback = dropped;
  record.is_good = !record.is_fallback_unproven;
  save();
}

bool Store::note_crash() {
  const uint64_t suspect = record.trying ? record.trying : record.models[record.current];
  // With nothing to go back to, a model that has worked is better than none.
  const bool is_dispensable = record.trying || record.models[record.fallback] || !record.is_good;
  const bool gives_up = ++record.crashes >= kMaxCrashes && suspect && is_dispensable;
  if (record.crashes >= kMaxCrashes) record.crashes = 0;
  if (gives_up) record.abandoned = suspect;
  const bool was_trying = record.trying;
  record.trying = 0;
  if (gives_up && !was_trying)
    drop_current();
  else
    save();
  return gives_up;
}

}  // namespace escnas
