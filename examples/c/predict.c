// Runs a SavedModel on one float32 row, through the libtensorflow ABI:
// predict MODEL INPUT_NODE OUTPUT_NODE NUMBER...
#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/c_api.h>

static void Check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "predict: %s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 5) {
    fprintf(stderr, "usage: predict MODEL INPUT_NODE OUTPUT_NODE NUMBER...\n");
    return 2;
  }
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  Check(status);

  const int64_t dims[] = {1, argc - 4};
  TF_Tensor* x = TF_AllocateTensor(TF_FLOAT, dims, 2, dims[1] * sizeof(float));
  float* row = TF_TensorData(x);
  for (int index = 4; index < argc; ++index) row[index - 4] = strtof(argv[index], NULL);

  const TF_Output input = {TF_GraphOperationByName(graph, argv[2]), 0};
  const TF_Output output = {TF_GraphOperationByName(graph, argv[3]), 0};
  TF_Tensor* y = NULL;
  TF_SessionRun(session, NULL, &input, &x, 1, &output, &y, 1, NULL, 0, NULL, status);
  Check(status);

  const float* values = TF_TensorData(y);
  const int64_t count = TF_TensorType(y) == TF_FLOAT ? TF_TensorElementCount(y) : 0;
  for (int64_t index = 0; index < count; ++index) printf("%g\n", values[index]);

  TF_DeleteTensor(y);
  TF_DeleteTensor(x);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
