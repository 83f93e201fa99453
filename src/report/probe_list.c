#include "report/probe_list.h"

#include "base/escape.h"

static void add_json(struct text *text, const struct listed_probe *probe, bool first)
{
    text_add_format(text, "%s\n  {\"kind\": \"%s\", \"module\": ", first ? "{\"probes\": [" : ",", probe->kind);
    escape_json(text, probe->module);
    text_add(text, ", \"name\": ");
    escape_json(text, probe->name);
    if (probe->file) {
        text_add(text, ", \"file\": ");
        escape_json(text, probe->file);
        text_add_format(text, ", \"line\": %u", probe->line);
    }
    text_add_format(text, ", \"address\": %lu, \"sites\": %zu, \"refused\": ", probe->address, probe->sites);
    escape_json(text, probe->refusal);
    text_add_char(text, '}');
}

static void add_line(struct text *text, const struct listed_probe *probe, bool first)
{
    if (first)
        text_add(text, "KIND       ADDRESS  SITES  PROBE\n");
    text_add_format(text, "%-6s  %#10lx  %5zu  ", probe->kind, probe->address, probe->sites);
    escape_terminal(text, probe->module, strlen(probe->module));
    text_add_char(text, ':');
    escape_terminal(text, probe->name, strlen(probe->name));
    if (probe->file) {
        text_add(text, "  at ");
        escape_terminal(text, path_name(probe->file), strlen(path_name(probe->file)));
        text_add_format(text, ":%u", probe->line);
    }
    if (probe->refusal)
        text_add_format(text, "  [refused: %s]", probe->refusal);
    text_add_char(text, '\n');
}

void probe_list_add(void *context, const struct listed_probe *probe)
{
    struct probe_list *list = context;
    list->count++;
    list->refused += probe->refusal != NULL;
    if (list->only_refused && !probe->refusal)
        return;
    (list->json ? add_json : add_line)(&list->out->text, probe, !list->written++);
    out_drain(list->out);
}

void probe_list_end(struct probe_list *list)
{
    if (list->json)
        text_add(&list->out->text, list->written ? "]}\n" : "{\"probes\": []}\n");
}
