// The provider as one session sees it: it takes each float Mul as a partition of its own.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "provider.h"

static const char *get_name(const OrtEp *session) { return ((const Session *)session)->name; }

static OrtStatus *claim(const Session *session, const OrtNode *node, OrtEpGraphSupportInfo *support) {
  bool supported;
  const char *operator_type;
  TRY(is_float_mul(node, &supported));
  TRY(ort->Node_GetOperatorType(node, &operator_type));
  supported |= session->switches.compiles && !strcmp(operator_type, "EPContext");
  return supported ? ort_ep->EpGraphSupportInfo_AddNodesToFuse(support, &node, 1, NULL) : NULL;
}

static OrtStatus *get_capability(OrtEp *session, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
  size_t count;
  TRY(ort->Graph_GetNumNodes(graph, &count));
  if (!count) return NULL;
  const OrtNode **nodes = calloc(count, sizeof *nodes);
  OrtStatus *status = ort->Graph_GetNodes(graph, nodes, count);
  for (size_t i = 0; i < count && !status; i++) status = claim((Session *)session, nodes[i], support);
  free(nodes);
  return status;
}

// A context needs no code of its own, since every partition is one Mul.
static OrtStatus *write_context(const Session *session, const OrtNode *fused, OrtNode **node) {
  const OrtValueInfo *inputs[2], *output;
  const char *input_names[2], *output_name, *name;
  size_t count;
  TRY(ort->Node_GetName(fused, &name));
  TRY(ort->Node_GetNumInputs(fused, &count));
  TRY(ort->Node_GetInputs(fused, inputs, count));
  for (size_t i = 0; i < count; i++) TRY(ort->GetValueInfoName(inputs[i], &input_names[i]));
  TRY(ort->Node_GetOutputs(fused, &output, 1));
  TRY(ort->GetValueInfoName(output, &output_name));
  OrtOpAttr *attributes[2];
  TRY(ort->CreateOpAttr("source", session->name, strlen(session->name), ORT_OP_ATTR_STRING, &attributes[0]));
  TRY(ort->CreateOpAttr("ep_cache_context", "mul", 3, ORT_OP_ATTR_STRING, &attributes[1]));
  return ort->GetModelEditorApi()->CreateNode("EPContext", "com.microsoft", name, input_names, count,
                                              &output_name, 1, attributes, 2, node);
}

static OrtStatus *compile(OrtEp *session, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **kernels, OrtNode **context_nodes) {
  Session *own = (Session *)session;
  for (size_t i = 0; i < count; i++) {
    kernels[i] = new_mul_kernel(own);
    if (own->switches.compiles && context_nodes) TRY(write_context(own, fused[i], &context_nodes[i]));
  }
  return NULL;
}

static void release_kernels(OrtEp *session, OrtNodeComputeInfo **kernels, size_t count) {
  for (size_t i = 0; i < count; i++) free(kernels[i]);
}

OrtStatus *new_session(const char *provider, const OrtSessionOptions *options, OrtEp **result) {
  Switches switches;
  TRY(read_switches(options, provider, &switches));
  Session *session = calloc(1, sizeof *session);
  session->base = (OrtEp){.ort_version_supported = API_VERSION,
                          .GetName = get_name,
                          .GetCapability = get_capability,
                          .Compile = compile,
                          .ReleaseNodeComputeInfos = release_kernels};
  snprintf(session->name, sizeof session->name, "%s", provider);
  session->switches = switches;
  session->created_s = now_s();
  leak(switches.leak_session_bytes);
  trace("session_create");
  *result = &session->base;
  return NULL;
}
