// What survives a restart. A power cut at any moment leaves the last record that was saved whole.
//
//   two sectors of records | three slots of equal size
//
// The slots take turns as the current model, the one to fall back on, and the place for a download.
// So a download never touches either model.
#pragma once

#include "board.h"
#include "constants.h"

namespace escnas {

struct Record {
  uint32_t format, sequence;
  uint64_t models[3];  // in each slot; 0 for none
  uint64_t trying;     // a model that is being tested, and so is to blame for a crash
  uint64_t abandoned;  // until the server has been told
  uint64_t dropped_windows, dropped_readings;
  uint8_t code_digest[16];
  char token[49];
  uint8_t public_key[kPublicKeyBytes];  // zeros until it has enrolled
  uint8_t current, fallback;
  uint8_t is_good;  // the current model has classified live audio for a while
  uint8_t crashes;
  uint8_t is_fallback_unproven;
  uint8_t unused[49];
  uint8_t check[8];
};
static_assert(sizeof(Record) == 256 && kSectorBytes % sizeof(Record) == 0);

class Store {
 public:
  Store(Board& board, const Setup& setup);

  bool save();
  size_t slot_bytes() const { return slot_bytes_; }
  const uint8_t* slot(uint8_t index) const { return flash_ + offset_of(index); }
  uint8_t spare() const { return static_cast<uint8_t>(3 - record.current - record.fallback); }
  // Pieces come in order, and none crosses a sector's end.
  bool write_spare(size_t offset, const uint8_t* bytes, size_t size);

  // A model that has not proved itself never takes the place of the last one that has.
  bool make_current(uint8_t slot, uint64_t model);
  void drop_current();
  // After too many, it gives up the model that is to blame. Returns whether it did.
  bool note_crash();

  Record record{};

 private:
  size_t offset_of(uint8_t index) const { return kRecordBytes + index * slot_bytes_; }

  Board& board_;
  const uint8_t* flash_;
  size_t slot_bytes_;
  size_t latest_ = kRecordBytes - sizeof(Record);
};

}  // namespace escnas
