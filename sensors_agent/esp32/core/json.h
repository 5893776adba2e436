// cJSON, on memory that is borrowed from a region. One document exists at a time.
#pragma once

#include <cJSON.h>

#include "region.h"

namespace escnas::json {

// Until the next call, cJSON allocates here. Nothing is freed but by dropping the region.
void use(Region* memory);
// Whether it has run out since then, so that a document may lack parts.
bool is_exhausted();

// Null if it is malformed, too large or nested too deeply.
const cJSON* parse(const char* text, size_t size);
const cJSON* field(const cJSON* object, const char* name);
// Empty if it is no string.
char* text(const cJSON* object, const char* name);
bool number(const cJSON* value, double low, double high, double* found);
bool whole(const cJSON* object, const char* name, uint64_t low, uint64_t high, uint64_t* found);
// Decodes base64 where it stands. Returns the number of bytes.
size_t decode(char* base64);

// Names and strings are referred to, so they must last until it is printed.
class Object {
 public:
  explicit Object(cJSON* item = cJSON_CreateObject()) : item_(item) {}
  Object& add(const char* name, cJSON* value);
  Object& text(const char* name, const char* value) {
    return add(name, cJSON_CreateStringReference(value));
  }
  Object& number(const char* name, double value) { return add(name, cJSON_CreateNumber(value)); }
  Object& whole(const char* name, uint64_t value) {
    return number(name, static_cast<double>(value));
  }
  Object& rounded(const char* name, double value, double steps_in_one);
  Object object(const char* name);
  cJSON* list(const char* name);
  cJSON* item() const { return item_; }

 private:
  cJSON* item_;
};

cJSON* encoded(const uint8_t* bytes, size_t size);

}  // namespace escnas::json
