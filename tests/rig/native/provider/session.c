// The provider as one session sees it: it takes each float Mul as a partition of its own.
#include <stdio.h>
#include <stdlib.h>

#include "provider.h"

static const char *get_name(const OrtEp *session) { return ((const Session *)session)->name; }

static OrtStatus *claim(const OrtNode *node, OrtEpGraphSupportInfo *support) {
  bool supported;
  TRY(is_float_mul(node, &supported));
  return supported ? ort_ep->EpGraphSupportInfo_AddNodesToFuse(support, &node, 1, NULL) : NULL;
}

static OrtStatus *get_capability(OrtEp *session, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
  size_t count;
  TRY(ort->Graph_GetNumNodes(graph, &count));
  if (!count) return NULL;
  const OrtNode **nodes = calloc(count, sizeof *nodes);
  OrtStatus *status = ort->Graph_GetNodes(graph, nodes, count);
  for (size_t i = 0; i < count && !status; i++) status = claim(nodes[i], support);
  free(nodes);
  return status;
}

static OrtStatus *compile(OrtEp *session, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **kernels, OrtNode **context_nodes) {
  for (size_t i = 0; i < count; i++) kernels[i] = new_mul_kernel((Session *)session);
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
