// Clients inline their own accessors, so the layout is ABI, and so is the use of malloc. The low
// two bits of the first byte give the kind, and the size stands above them:
//
//   small   1 byte of size, then up to 22 bytes and a NUL
//   large   size, capacity, pointer to capacity + 1 bytes
//   offset  32-bit size, then the 32-bit distance from the string's own address to its bytes
//   view    size, pointer
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "tensorflow/c/tf_tstring.h"

namespace {

static_assert(sizeof(TF_TString) == 24 && std::endian::native == std::endian::little);

constexpr int kKindBits = 2;
constexpr size_t kSmallCapacity = 22;

}  // namespace

void TF_StringInit(TF_TString* string) {
  if (string != nullptr) *string = {};
}

void TF_StringDealloc(TF_TString* string) {
  if (TF_StringGetType(string) == TF_TSTR_LARGE) std::free(std::bit_cast<char*>(string->words[2]));
  TF_StringInit(string);
}

void TF_StringCopy(TF_TString* string, const char* bytes, size_t size) {
  if (string == nullptr) return;
  // Built aside, since `bytes` may be the string's own. Without memory or bytes it stays empty.
  TF_TString copy = {};
  if (bytes != nullptr && size <= kSmallCapacity) {
    copy.words[0] = size << kKindBits;
    std::memcpy(reinterpret_cast<char*>(&copy) + 1, bytes, size);
  } else if (bytes != nullptr && size <= SIZE_MAX >> kKindBits) {
    if (char* heap = static_cast<char*>(std::malloc(size + 1))) {
      std::memcpy(heap, bytes, size);
      heap[size] = '\0';
      copy = {{size << kKindBits | TF_TSTR_LARGE, size, std::bit_cast<size_t>(heap)}};
    }
  }
  TF_StringDealloc(string);
  *string = copy;
}

void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size) {
  TF_StringDealloc(string);
  if (string == nullptr || bytes == nullptr) return;
  *string = {{size << kKindBits | TF_TSTR_VIEW, std::bit_cast<size_t>(bytes), 0}};
}

const char* TF_StringGetDataPointer(const TF_TString* string) {
  if (string == nullptr) return "";
  const char* self = reinterpret_cast<const char*>(string);
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL:
      return self + 1;
    case TF_TSTR_LARGE:
      return std::bit_cast<const char*>(string->words[2]);
    case TF_TSTR_OFFSET:
      return self + (string->words[0] >> 32);
    default:
      return std::bit_cast<const char*>(string->words[1]);
  }
}

size_t TF_StringGetSize(const TF_TString* string) {
  if (string == nullptr) return 0;
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL:
      return static_cast<uint8_t>(string->words[0]) >> kKindBits;
    case TF_TSTR_OFFSET:
      return static_cast<uint32_t>(string->words[0]) >> kKindBits;
    default:
      return string->words[0] >> kKindBits;
  }
}

size_t TF_StringGetCapacity(const TF_TString* string) {
  const TF_TString_Type kind = TF_StringGetType(string);
  if (kind == TF_TSTR_LARGE) return string->words[1];
  return kind == TF_TSTR_SMALL ? kSmallCapacity : 0;
}

TF_TString_Type TF_StringGetType(const TF_TString* string) {
  if (string == nullptr) return TF_TSTR_SMALL;
  return static_cast<TF_TString_Type>(string->words[0] & ((1U << kKindBits) - 1));
}
