// TensorRT's registry, runtime and builder: one C++ object whose every method returns 0.
// ONNX Runtime crashes on a null one.
enum { METHODS = 256 };

static long do_nothing(void) { return 0; }

static long (*methods[METHODS])(void) = {[0 ... METHODS - 1] = do_nothing};

// TensorRT's classes forward each call to an implementation, which here is the object itself.
static struct { void *methods, *implementation; } object = {methods, &object};

void *getPluginRegistry(void) { return &object; }
void *createInferRuntime_INTERNAL(void) { return &object; }
void *createInferBuilder_INTERNAL(void) { return &object; }
