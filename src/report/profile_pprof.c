/* pprof's profile.proto, compressed with gzip. A frame is a location, under the same number, and each module is a
 * mapping that says that it has its names already, so that pprof looks for no binary. */
#include <errno.h>
#include <zlib.h>

#include "report/profile.h"

/* Field numbers. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    TYPE_NAME = 1,
    TYPE_UNIT,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUE,
    SAMPLE_LABEL,
    LABEL_KEY = 1,
    LABEL_STRING,
    LABEL_NUMBER,
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINES = 10,
    LOCATION_ID = 1,
    LOCATION_MAPPING,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER,
    FUNCTION_ID = 1,
    FUNCTION_NAME,
    FUNCTION_FILE = 4,
    FUNCTION_LINE,
};

struct encoder {
    const struct profile *profile;
    struct text body, table;
    struct text outer, inner; /* messages under construction */
    struct map strings, mappings;
};

static void add_varint(struct text *into, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_add_char(into, (char)(value | 0x80));
    text_add_char(into, (char)value);
}

static void add_number(struct text *into, unsigned field, uint64_t value)
{
    add_varint(into, field << 3);
    add_varint(into, value);
}

/* Leaves `message` empty. */
static void add_message(struct text *into, unsigned field, struct text *message)
{
    add_varint(into, field << 3 | 2);
    add_varint(into, message->count);
    text_add_bytes(into, message->items, message->count);
    message->count = 0;
}

/* The string must stay where it is until the profile is written. */
static uint64_t string_index(struct encoder *encoder, const char *string)
{
    if (string && !map_number(&encoder->strings, (uintptr_t)string)) {
        AUTO_TEXT struct text safe = {0};
        profile_add_string(&safe, string);
        add_message(&encoder->table, PROFILE_STRING, &safe);
        map_set_number(&encoder->strings, (uintptr_t)string, encoder->strings.count + 1);
    }
    return map_number(&encoder->strings, (uintptr_t)string);
}

static void add_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    add_number(&encoder->outer, TYPE_NAME, string_index(encoder, name));
    add_number(&encoder->outer, TYPE_UNIT, string_index(encoder, unit));
    add_message(&encoder->body, field, &encoder->outer);
}

static void add_label(struct encoder *encoder, const char *key, unsigned field, uint64_t value)
{
    add_number(&encoder->inner, LABEL_KEY, string_index(encoder, key));
    add_number(&encoder->inner, field, value);
    add_message(&encoder->outer, SAMPLE_LABEL, &encoder->inner);
}

static void add_sample(struct encoder *encoder, const struct profile_stack *stack)
{
    for (size_t i = stack->frames.count; i-- > 0;)
        add_varint(&encoder->inner, stack->frames.items[i]);
    add_message(&encoder->outer, SAMPLE_LOCATIONS, &encoder->inner);
    add_number(&encoder->outer, SAMPLE_VALUE, stack->weight);
    add_number(&encoder->outer, SAMPLE_VALUE, stack->weight * encoder->profile->weight_ns);
    add_label(encoder, "thread", LABEL_STRING, string_index(encoder, stack->thread->name));
    add_label(encoder, "pid", LABEL_NUMBER, stack->thread->pid);
    add_label(encoder, "tid", LABEL_NUMBER, stack->thread->tid);
    add_message(&encoder->body, PROFILE_SAMPLE, &encoder->outer);
}

static uint64_t mapping_of(struct encoder *encoder, const char *module)
{
    if (!map_number(&encoder->mappings, (uintptr_t)module)) {
        map_set_number(&encoder->mappings, (uintptr_t)module, encoder->mappings.count + 1);
        add_number(&encoder->outer, MAPPING_ID, encoder->mappings.count);
        add_number(&encoder->outer, MAPPING_FILE, string_index(encoder, module));
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
            add_number(&encoder->outer, field, true);
        add_message(&encoder->body, PROFILE_MAPPING, &encoder->outer);
    }
    return map_number(&encoder->mappings, (uintptr_t)module);
}

static void add_catalog(struct encoder *encoder)
{
    const struct frame_catalog *catalog = encoder->profile->catalog;
    mapping_of(encoder, encoder->profile->title); /* pprof names a profile after its first mapping */
    for (uint32_t index = 1; index < catalog->frames.count; index++) {
        const struct code_frame *frame = &catalog->frames.items[index];
        uint64_t mapping = mapping_of(encoder, catalog->functions.items[frame->function].module);
        add_number(&encoder->outer, LOCATION_ID, index);
        add_number(&encoder->outer, LOCATION_MAPPING, mapping);
        add_number(&encoder->inner, LINE_FUNCTION, frame->function + 1);
        add_number(&encoder->inner, LINE_NUMBER, frame->line);
        add_message(&encoder->outer, LOCATION_LINE, &encoder->inner);
        add_message(&encoder->body, PROFILE_LOCATION, &encoder->outer);
    }
    vec_each (function, &catalog->functions) {
        add_number(&encoder->outer, FUNCTION_ID, function - catalog->functions.items + 1);
        add_number(&encoder->outer, FUNCTION_NAME, string_index(encoder, function->name));
        add_number(&encoder->outer, FUNCTION_FILE, string_index(encoder, function->file));
        add_number(&encoder->outer, FUNCTION_LINE, function->line);
        add_message(&encoder->body, PROFILE_FUNCTION, &encoder->outer);
    }
}

static void write_gzip(const struct text *bytes, struct out *out)
{
    enum {
        GZIP_WINDOW = 15 + 16,
        MEMORY_LEVEL = 8
    };
    z_stream stream = {.next_in = (Bytef *)bytes->items, .avail_in = bytes->count};
    int status =
        deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    while (status == Z_OK) {
        Bytef chunk[16 << 10];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = deflate(&stream, Z_FINISH);
        text_add_bytes(&out->text, chunk, sizeof chunk - stream.avail_out);
        out_drain(out);
    }
    deflateEnd(&stream);
    if (status != Z_STREAM_END && !out->failure)
        out->failure = ENOMEM;
}

void profile_write_pprof(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    (void)style;
    struct encoder encoder = {.profile = profile};
    AUTO_TEXT struct text summary = {0};
    profile_add_summary(&summary, profile);
    add_message(&encoder.table, PROFILE_STRING, &encoder.inner); /* the first string is the empty one */
    add_type(&encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
    add_type(&encoder, PROFILE_SAMPLE_TYPE, profile->measure, "nanoseconds");
    add_type(&encoder, PROFILE_PERIOD_TYPE, profile->measure, "nanoseconds");
    add_number(&encoder.body, PROFILE_PERIOD, profile->weight_ns);
    add_number(&encoder.body, PROFILE_DURATION, profile->duration_ns);
    add_number(&encoder.body, PROFILE_COMMENT, string_index(&encoder, text_string(&summary)));
    for (struct profile_stack stack = {0}; profile_next_stack(profile, &stack);)
        add_sample(&encoder, &stack);
    add_catalog(&encoder);
    text_add_bytes(&encoder.body, encoder.table.items, encoder.table.count);
    write_gzip(&encoder.body, out);
    vec_free(&encoder.body);
    vec_free(&encoder.table);
    vec_free(&encoder.outer);
    vec_free(&encoder.inner);
    map_deinit(&encoder.strings);
    map_deinit(&encoder.mappings);
}
