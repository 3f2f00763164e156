// Graphs and sessions of the libtensorflow ABI. No call crashes on a NULL handle.
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

typedef struct TF_Graph TF_Graph;
// Lives as long as its graph, or any session on it.
typedef struct TF_Operation TF_Operation;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_Session TF_Session;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

// The TensorFlow version whose ABI this is, then Rillet's own: "2.19.1+rillet.0.1.0".
TF_CAPI_EXPORT const char* TF_Version(void);

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);
// Its sessions stay usable.
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);
// Imported nodes are then named "PREFIX/NAME".
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options,
                                                      const char* prefix);
// Adds all of a binary GraphDef's nodes and functions, or none. The graph's sessions can run them.
TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options,
                                           TF_Status* status);

// NULL if there is none.
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
// Start with `*position` at 0. NULL after the last one.
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* operation);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* operation);
// Both are 0 for an op that Rillet lacks.
TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* operation);
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output output);

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);
// Takes a serialized ConfigProto.
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length,
                                 TF_Status* status);

TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options,
                                         TF_Status* status);
// Fills `graph`, which must be empty, and stays so on failure. `run_options` may be NULL. So may
// `meta_graph_def`, an empty buffer that receives the serialized MetaGraphDef.
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                                        const TF_Buffer* run_options,
                                                        const char* folder, const char* const* tags,
                                                        int num_tags, TF_Graph* graph,
                                                        TF_Buffer* meta_graph_def,
                                                        TF_Status* status);
// Cancels the runs in progress, and all later ones.
TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session, TF_Status* status);
// No run may be in progress.
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);

// The caller keeps `input_values`, and owns `output_values`, which are all NULL after a failure.
// `run_options` is a serialized RunOptions, or NULL; `run_metadata` is left empty. Many threads may
// run one session at once.
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options,
                                  const TF_Output* inputs, TF_Tensor* const* input_values,
                                  int num_inputs, const TF_Output* outputs,
                                  TF_Tensor** output_values, int num_outputs,
                                  const TF_Operation* const* targets, int num_targets,
                                  TF_Buffer* run_metadata, TF_Status* status);

#endif
