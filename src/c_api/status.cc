#include "c_api/status.h"

#include "tensorflow/c/c_api.h"

using rillet::c_api::New;

const char* TF_Version() { return "2.19.1+rillet." RILLET_VERSION; }

TF_Status* TF_NewStatus() { return New<TF_Status>(); }

void TF_DeleteStatus(TF_Status* status) { delete status; }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  if (status == nullptr) return;
  // The message may be the status's own, so it is copied before anything changes.
  const rillet::Status outcome = rillet::Guard([&] {
    status->value = {static_cast<rillet::Code>(code),
                     code == TF_OK || message == nullptr ? "" : message};
  });
  if (!outcome.ok()) status->value = outcome;
}

TF_Code TF_GetCode(const TF_Status* status) {
  return status == nullptr ? TF_INVALID_ARGUMENT : static_cast<TF_Code>(status->value.code());
}

const char* TF_Message(const TF_Status* status) {
  return status == nullptr ? "the status is NULL" : status->value.message().c_str();
}
