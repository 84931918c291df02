/* Tenon from C99, and from any language that can call it. `docs/bindings/c.md` is the guide.
 *
 *     tenon_graph_load("model.onnx", NULL, &graph);
 *     tenon_model_create(graph, NULL, NULL, &model);
 *     tenon_model_run(model, &input, NULL, 1, &result, 1);
 *
 * A function that can fail returns NULL, or else an error that the caller releases. What it was to
 * make is then NULL. No exception leaves it.
 *
 * Options may be NULL, and so may what is released. Handles do not depend on each other, so release
 * them in any order. Threads may share all but a stream or a generator. */

#ifndef TENON_C_API_H
#define TENON_C_API_H

/* NOLINTBEGIN: this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It rises whenever functions are added. Those that exist do not change. */
#define TENON_API_VERSION 1
int tenon_api_version(void);

/* Errors */

typedef struct tenon_error tenon_error;

typedef enum tenon_status {
  TENON_OK = 0,
  /* A file, an option or a tensor is wrong. */
  TENON_REFUSED = 1,
  /* The model may be valid, but needs something that this library lacks. */
  TENON_UNSUPPORTED = 2,
  TENON_NULL_ARGUMENT = 3,
  TENON_OUT_OF_MEMORY = 4,
  TENON_CANCELLED = 5,
  /* Another exception, such as one that a user's kernel threw. */
  TENON_FAILED = 6
} tenon_status;

tenon_status tenon_error_status(const tenon_error* error);
/* It lasts as long as the error. */
const char* tenon_error_message(const tenon_error* error);
void tenon_error_release(tenon_error* error);

/* From now on, this thread's runs call `should_cancel` between their steps, and fail with
 * TENON_CANCELLED once it returns other than 0. It is called often, and only on this thread. Pass
 * NULL to stop that. */
void tenon_set_cancel_callback(int (*should_cancel)(void* data), void* data);

/* Options */

/* Keys and values as text. A function refuses a key that it does not know. */
typedef struct tenon_options tenon_options;

tenon_error* tenon_options_create(tenon_options** options);
/* An option that is a list takes every value that is added. Any other takes the last. */
tenon_error* tenon_options_add(tenon_options* options, const char* key, const char* value);
void tenon_options_release(tenon_options* options);

/* Tensors */

/* The bytes of DLPack's DLDataType: a code, the number of bits, and one lane. */
typedef uint32_t tenon_dtype;
enum {
  TENON_BOOL = 0x10806,
  TENON_I8 = 0x10800,
  TENON_I16 = 0x11000,
  TENON_I32 = 0x12000,
  TENON_I64 = 0x14000,
  TENON_U8 = 0x10801,
  TENON_U16 = 0x11001,
  TENON_U32 = 0x12001,
  TENON_U64 = 0x14001,
  TENON_F16 = 0x11002,
  TENON_BF16 = 0x11004,
  TENON_F32 = 0x12002,
  TENON_F64 = 0x14002,
  TENON_C64 = 0x14005,
  TENON_C128 = 0x18005,
  TENON_F8E4M3 = 0x1080a,
  TENON_F8E4M3UZ = 0x1080b,
  TENON_F8E5M2 = 0x1080c,
  TENON_F8E5M2UZ = 0x1080d,
  TENON_F8E8M0 = 0x1080e
};

/* DLPack's numbers for devices. 0 means the host too. */
enum { TENON_HOST = 1, TENON_CUDA = 2, TENON_CUDA_HOST = 3 };

/* A view of the caller's memory. It is laid out as DLPack's DLTensor, so `memcpy` makes one of the
 * other. */
typedef struct tenon_tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  tenon_dtype dtype;
  const int64_t* shape;
  /* In elements. NULL means dense and row-major. An input on the host that is neither, or is not
   * aligned to its elements, is copied. */
  const int64_t* strides;
  uint64_t byte_offset;
} tenon_tensor;

/* A dense tensor that the caller owns, whatever becomes of the model. It is laid out as DLPack's
 * DLManagedTensor, and may be handed over as one. */
typedef struct tenon_result {
  tenon_tensor tensor;
  void* owner;
  void (*release)(struct tenon_result* self);
} tenon_result;

void tenon_result_release(tenon_result* result);

/* What is known of an input or an output. */
typedef struct tenon_port {
  const char* name;
  /* 0 if it is not known, or has less than a byte. */
  tenon_dtype dtype;
  /* -1 if it is not known. */
  int32_t rank;
  /* -1 for an open size. */
  const int64_t* shape;
  /* "" for an axis without a name. */
  const char* const* axis_names;
} tenon_port;

/* Graphs */

typedef struct tenon_graph tenon_graph;

/* Loads ONNX, or else MXNet's or Tenon's format if the name ends in .json.
 * Options: params, expose, limit.NAME. */
tenon_error* tenon_graph_load(const char* file, const tenon_options* options, tenon_graph** graph);
/* The same from the bytes of an ONNX file. */
tenon_error* tenon_graph_load_bytes(const void* bytes, size_t size, const tenon_options* options,
                                    tenon_graph** graph);
/* Makes a graph of one operator. The ports' names are not read, and their `axis_names` may be NULL.
 * One whose dtype is 0 leaves an optional input out. */
tenon_error* tenon_graph_of_operator(const char* name, const tenon_options* attributes,
                                     const tenon_port* inputs, size_t count, tenon_graph** graph);
/* Makes another graph by "gradient", "vjp", "jvp" or "vmap".
 * Options: of and with_respect_to, or for vmap, inputs. */
tenon_error* tenon_graph_transform(const tenon_graph* graph, const char* transform,
                                   const tenon_options* options, tenon_graph** transformed);
/* The ports last as long as the handle. */
tenon_error* tenon_graph_inputs(const tenon_graph* graph, const tenon_port** ports, size_t* count);
tenon_error* tenon_graph_outputs(const tenon_graph* graph, const tenon_port** ports, size_t* count);
/* Gives "text", "dot" or "svg", or JSON for "metadata" or "sizes". */
tenon_error* tenon_graph_describe(const tenon_graph* graph, const char* format, char** text);
void tenon_graph_release(tenon_graph* graph);

/* Gives JSON that lists the operators of this library's TENON_EXPORT. */
tenon_error* tenon_describe_operators(char** text);
void tenon_text_release(char* text);

/* Back ends */

/* A device and its threads, which models may share. Where one is NULL, it is made as in C++. */
typedef struct tenon_backend tenon_backend;

/* Options: device, and the members of CpuOptions or CudaOptions. */
tenon_error* tenon_backend_create(const tenon_options* options, tenon_backend** backend);
void tenon_backend_release(tenon_backend* backend);

/* Models
 *
 * `names` has one for each input. If it is NULL, they are in the model's order, as outputs always
 * are. Outputs that the caller provides must be dense, and overlap nothing else. */

typedef struct tenon_model tenon_model;

/* Options: optimise, bound.NAME. */
tenon_error* tenon_model_create(const tenon_graph* graph, const tenon_backend* backend,
                                const tenon_options* options, tenon_model** model);
/* The same, but it takes the graph's weights, and frees each as soon as it is packed. That halves
 * the peak of memory. The graph may be left empty even by an error, and must still be released. */
tenon_error* tenon_model_create_taking(tenon_graph* graph, const tenon_backend* backend,
                                       const tenon_options* options, tenon_model** model);
/* Maps a plan that `tenon convert MODEL OUT.plan` has saved. */
tenon_error* tenon_model_load(const char* plan, const tenon_backend* backend, tenon_model** model);
tenon_error* tenon_model_inputs(const tenon_model* model, const tenon_port** ports, size_t* count);
tenon_error* tenon_model_outputs(const tenon_model* model, const tenon_port** ports, size_t* count);
/* How many plans it has compiled so far. */
tenon_error* tenon_model_plan_count(const tenon_model* model, int* count);
tenon_error* tenon_model_run(const tenon_model* model, const tenon_tensor* inputs,
                             const char* const* names, size_t input_count, tenon_result** results,
                             size_t output_count);
/* Gives the types and shapes that a run would, as results without data. It reads no elements. */
tenon_error* tenon_model_infer(const tenon_model* model, const tenon_tensor* inputs,
                               const char* const* names, size_t input_count, tenon_result** results,
                               size_t output_count);
tenon_error* tenon_model_run_into(const tenon_model* model, const tenon_tensor* inputs,
                                  const char* const* names, size_t input_count,
                                  const tenon_tensor* outputs, size_t output_count);
/* Adds a run to a cudaStream_t. All tensors are dense, on the model's GPU, and aligned to 16 bytes.
 * If their sizes differ from the last run's, it first waits for that. */
tenon_error* tenon_model_enqueue(const tenon_model* model, const tenon_tensor* inputs,
                                 const char* const* names, size_t input_count,
                                 const tenon_tensor* outputs, size_t output_count, void* stream);
/* Returns when the enqueued runs are done, and fails if one of them did. */
tenon_error* tenon_model_wait(const tenon_model* model);
void tenon_model_release(tenon_model* model);

/* Data: the strings, sequences, optionals and maps of ONNX models
 *
 * The functions above show each such value as the tensors that encode it. These show it whole. */

typedef enum tenon_kind {
  /* An optional value that is empty. */
  TENON_NONE = 0,
  TENON_TENSOR = 1,
  TENON_STRINGS = 2,
  TENON_SEQUENCE = 3,
  TENON_MAP = 4,
  /* Only a type has this kind. Its values are TENON_NONE, or of the type that it holds. */
  TENON_OPTIONAL = 5
} tenon_kind;

typedef struct tenon_datum_type {
  tenon_kind kind;
  /* It has the name, and what is known of a tensor or of the shape of strings. */
  tenon_port port;
  /* What a sequence or an optional holds, or the keys and the values of a map. */
  const struct tenon_datum_type* parts;
  size_t part_count;
} tenon_datum_type;

/* UTF-8. In a result, a zero follows it. */
typedef struct tenon_string {
  const char* text;
  size_t length;
} tenon_string;

typedef struct tenon_datum {
  tenon_kind kind;
  /* Strings use only its rank and shape. */
  tenon_tensor tensor;
  /* Row-major. */
  const tenon_string* strings;
  /* Those of a sequence. A map has two vectors: its keys and its values. */
  const struct tenon_datum* items;
  size_t item_count;
} tenon_datum;

tenon_error* tenon_model_input_data(const tenon_model* model, const tenon_datum_type** types,
                                    size_t* count);
tenon_error* tenon_model_output_data(const tenon_model* model, const tenon_datum_type** types,
                                     size_t* count);
/* Gives a sequence with an item for each output. With `names`, an optional may be left out. */
tenon_error* tenon_model_run_data(const tenon_model* model, const tenon_datum* inputs,
                                  const char* const* names, size_t input_count,
                                  tenon_datum** results);
/* Takes that sequence, and releases all that it holds. */
void tenon_datum_release(tenon_datum* results);

/* Streams: a causal model on a signal that arrives in blocks */

typedef struct tenon_stream tenon_stream;

/* Options: axis, max_block, optimise. */
tenon_error* tenon_stream_create(const tenon_graph* graph, const tenon_backend* backend,
                                 const tenon_options* options, tenon_stream** stream);
tenon_error* tenon_stream_inputs(const tenon_stream* stream, const tenon_port** ports,
                                 size_t* count);
tenon_error* tenon_stream_outputs(const tenon_stream* stream, const tenon_port** ports,
                                  size_t* count);
/* The length of a block must be a multiple of this. */
tenon_error* tenon_stream_stride(const tenon_stream* stream, int64_t* stride);
tenon_error* tenon_stream_run(tenon_stream* stream, const tenon_tensor* inputs,
                              const char* const* names, size_t input_count, tenon_result** results,
                              size_t output_count);
tenon_error* tenon_stream_run_into(tenon_stream* stream, const tenon_tensor* inputs,
                                   const char* const* names, size_t input_count,
                                   const tenon_tensor* outputs, size_t output_count);
tenon_error* tenon_stream_reset(tenon_stream* stream);
void tenon_stream_release(tenon_stream* stream);

/* Generators: a decoder with its key-value cache */

typedef struct tenon_generator tenon_generator;

/* Options: capacity, temperature, top_k, top_p, seed, optimise. */
tenon_error* tenon_generator_create(const tenon_graph* decoder, const tenon_backend* backend,
                                    const tenon_options* options, tenon_generator** generator);
/* Copies inputs that it cannot fill in itself, such as an encoder's results. */
tenon_error* tenon_generator_set_inputs(tenon_generator* generator, const tenon_tensor* inputs,
                                        const char* const* names, size_t count);
/* Appends tokens, and gives the one that is chosen to follow them. */
tenon_error* tenon_generator_prompt(tenon_generator* generator, const int64_t* ids, size_t count,
                                    int64_t* next);
/* A copy of those that the last token was chosen from. */
tenon_error* tenon_generator_logits(tenon_generator* generator, tenon_result** logits);
tenon_error* tenon_generator_length(tenon_generator* generator, int64_t* length);
/* Forgets all but the first `length` tokens. */
tenon_error* tenon_generator_rewind(tenon_generator* generator, int64_t length);
/* Forgets them all, and starts the random numbers again. */
tenon_error* tenon_generator_reset(tenon_generator* generator);
void tenon_generator_release(tenon_generator* generator);

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif
