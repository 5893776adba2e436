#include "json.h"

#include <math.h>
#include <mbedtls/base64.h>
#include <string.h>

namespace escnas::json {
namespace {

constexpr int kMaxDepth = 8;  // cJSON recurses, and a task's stack is small

Region* pool;
bool exhausted;

void* allocate(size_t size) {
  void* start = pool->borrow(size);
  exhausted |= !start;
  return start;
}

bool is_shallow(const char* text, size_t size) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < size && depth <= kMaxDepth; ++i) {
    if (text[i] == '"')
      quoted = !quoted;
    else if (quoted)
      i += text[i] == '\\';
    else
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
  }
  return depth <= kMaxDepth;
}

}  // namespace

void use(Region* memory) {
  pool = memory, exhausted = false;
  cJSON_Hooks hooks = {allocate, [](void*) {}};
  cJSON_InitHooks(&hooks);
}

bool is_exhausted() { return exhausted; }

const cJSON* parse(const char* text, size_t size) {
  // Some releases of cJSON read one byte past a document that is cut short.
  const bool is_closed = size && text[size - 1] == '}';
  return is_closed && is_shallow(text, size) ? cJSON_ParseWithLength(text, size) : nullptr;
}

const cJSON* field(const cJSON* object, const char* name) {
  return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : nullptr;
}

char* text(const cJSON* object, const char* name) {
  static char none[1];
  const cJSON* value = field(object, name);
  return cJSON_IsString(value) ? value->valuestring : none;
}

bool number(const cJSON* value, double low, double high, double* found) {
  if (!cJSON_IsNumber(value) || !(value->valuedouble >= low && value->valuedouble <= high))
    return false;
  *found = value->valuedouble;
  return true;
}

bool whole(const cJSON* object, const char* name, uint64_t low, uint64_t high, uint64_t* found) {
  double value;
  if (!number(field(object, name), static_cast<double>(low), static_cast<double>(high), &value))
    return false;
  *found = static_cast<uint64_t>(value);
  return value == floor(value);
}

size_t decode(char* base64) {
  constexpr size_t kChunk = 128;  // its output lands behind what is still to be read
  size_t total = 0;
  for (size_t done = 0, size = strlen(base64); done < size; done += kChunk) {
    uint8_t bytes[kChunk];
    size_t count;
    const auto* from = reinterpret_cast<const uint8_t*>(base64 + done);
    if (mbedtls_base64_decode(bytes, sizeof bytes, &count, from, lesser(kChunk, size - done)))
      return 0;
    memcpy(base64 + total, bytes, count);
    total += count;
  }
  return total;
}

Object& Object::add(const char* name, cJSON* value) {
  cJSON_AddItemToObjectCS(item_, name, value);
  return *this;
}

Object& Object::rounded(const char* name, double value, double steps_in_one) {
  return number(name, round(value * steps_in_one) / steps_in_one);
}

Object Object::object(const char* name) {
  Object inner;
  add(name, inner.item_);
  return inner;
}

cJSON* Object::list(const char* name) {
  cJSON* inner = cJSON_CreateArray();
  add(name, inner);
  return inner;
}

cJSON* encoded(const uint8_t* bytes, size_t size) {
  size_t capacity = (size + 2) / 3 * 4 + 1;
  auto* text = static_cast<uint8_t*>(allocate(capacity));
  if (!text || mbedtls_base64_encode(text, capacity, &capacity, bytes, size)) return nullptr;
  return cJSON_CreateStringReference(reinterpret_cast<const char*>(text));
}

}  // namespace escnas::json
