#include "cli/report_page.h"

#include "cli/advice.h"
#include "cli/output.h"
#include "common/fatal.h"
#include "common/range.h"
#include "common/value.h"

#include <string.h>

/* Every drawing has this width in its own units, and is stretched to its cell. */
#define WIDTH 1000
#define CHART_HEIGHT 100
#define AXIS_STEPS 4

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<title>UniviStor run</title>\n<style>\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }\n"
    "table { border-collapse: collapse } table.time { width: 100%; table-layout: fixed }\n"
    "th { text-align: left; font-weight: normal; padding: .15em 1em .15em 0; overflow-wrap: anywhere }\n"
    ".time th { width: 30% } small { color: #555 } .failure { color: #b00020; white-space: pre-line }\n"
    "svg { display: block; width: 100%; height: 1em; background: #f4f4f4 } svg.chart { height: 5em }\n"
    ".axis { display: flex; justify-content: space-between; color: #555 }\n"
    ".key { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 1em }\n"
    "line { stroke: #000; stroke-dasharray: 3; vector-effect: non-scaling-stroke }\n"
    "</style>\n<h1>UniviStor run</h1>\n";

static const struct {
    const char *name;
    const char *colour;
} phases[] = {
    [PHASE_WRITING] = {"open for writing", "#0072b2"},
    [PHASE_WAITING] = {"waiting for its flush", "#d55e00"},
    [PHASE_FLUSHING] = {"being flushed", "#e69f00"},
    [PHASE_ON_DISK] = {"on disk", "#b8ddd0"},
};

struct page {
    FILE *out;
    const struct run_facts *run;
    const struct timeline *timeline;
};

/* Escapes the text for HTML. This is the only way by which a user's text enters the page. */
static void print_text(FILE *out, const char *text)
{
    json_t *valid = must_have(json_text(text));

    fputs("<bdi>", out);
    for (const unsigned char *at = (const unsigned char *)json_string_value(valid); *at; at++) {
        if (strchr("&<>\"'", *at))
            fprintf(out, "&#%d;", *at);
        else if (*at < ' ' || *at == 0x7f)
            fprintf(out, "\\%03o", *at);
        else
            fputc(*at, out);
    }
    fputs("</bdi>", out);
    json_decref(valid);
}

static void print_fact(FILE *out, const char *name, struct short_text value)
{
    fprintf(out, "<tr><th>%s<td>%s\n", name, value.text);
}

static void print_outcome(const struct page *page)
{
    const struct run_facts *run = page->run;

    fputs("<p><code>", page->out);
    for (char **word = run->command; *word; word++) {
        print_text(page->out, *word);
        fputs(word[1] ? " " : "", page->out);
    }
    fprintf(page->out, "</code>\n<p>The program ended with status %d.\n", run->program_status);
    if (run->was_recovered)
        fprintf(page->out, "<p class=\"failure\">The servers died, and all below is from before that. %s\n",
                run->failure ? "The run's messages say what the recovery could not finish."
                             : "The recovery then finished the files that they held.");
    if (run->failure) {
        fputs("<p class=\"failure\">The run failed: ", page->out);
        char *lines = must_have(strdup(run->failure));
        for (char *rest = lines; rest; fputc('\n', page->out))
            print_text(page->out, strsep(&rest, "\n"));
        free(lines);
    }
}

static void print_totals(const struct page *page)
{
    const json_t *totals = json_object_get(page->timeline->status, "totals");
    FILE *out = page->out;

    fputs("<table>\n", out);
    print_fact(out, "The program ran for", duration_text(page->run->program_seconds));
    print_fact(out, "The run then waited for",
               duration_text(page->run->seconds - page->run->program_seconds));
    print_fact(out, "Time in I/O calls, summed over the ranks",
               duration_text(json_seconds(totals, "blocked_seconds")));
    print_fact(out, "The slowest call", duration_text(json_seconds(totals, "slowest_call_seconds")));
    print_fact(out, "Flushed", size_text(json_count(totals, "flushed_bytes")));
    print_fact(out, "The most data at risk in a sample", size_text(timeline_peak(page->timeline).dirty));
    print_fact(out, "The longest that closed data was at risk",
               duration_text(json_seconds(totals, "peak_lag_seconds")));
    fputs("</table>\n", out);
}

static void print_advice(const struct page *page)
{
    json_t *list =
        advice_for(page->run->settings, page->timeline, page->run->seconds - page->run->program_seconds);
    json_t *text;
    size_t i;

    fputs("<h2>What to change</h2>\n<ul>\n", page->out);
    json_array_foreach (list, i, text) {
        fputs("<li>", page->out);
        print_text(page->out, json_string_value(text));
        fputc('\n', page->out);
    }
    fputs(json_array_size(list) == 0 ? "<li>No setting would help this run.\n</ul>\n" : "</ul>\n", page->out);
    json_decref(list);
}

/* Returns the x coordinate of that time. It is a whole number, because a locale may change how a fraction is
 * printed. */
static int place_of(const struct page *page, double seconds)
{
    return (int)(WIDTH * seconds / page->run->seconds);
}

static void begin_drawing(const struct page *page, const char *kind)
{
    fprintf(page->out, "<td><svg class=\"%s\" viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">", kind,
            WIDTH, CHART_HEIGHT);
}

static void end_drawing(const struct page *page)
{
    const int end = place_of(page, page->run->program_seconds);

    fprintf(page->out, "<line x1=\"%d\" x2=\"%d\" y2=\"%d\"/></svg>\n", end, end, CHART_HEIGHT);
}

static void begin_time_table(const struct page *page)
{
    fputs("<table class=\"time\">\n<tr><th><td><div class=\"axis\">", page->out);
    for (int step = 0; step <= AXIS_STEPS; step++)
        fprintf(page->out, "<span>%s</span>", duration_text(page->run->seconds * step / AXIS_STEPS).text);
    fputs("</div>\n", page->out);
}

/* Returns the bytes that a tier held at that point, or for TIER_COUNT the bytes that were at risk. */
static uint64_t bytes_at(const struct timeline_point *point, enum tier series)
{
    return series == TIER_COUNT ? point->dirty : point->held[series];
}

static void print_chart(const struct page *page, enum tier series, uint64_t top, const char *colour)
{
    const struct timeline *timeline = page->timeline;

    begin_drawing(page, "chart");
    fprintf(page->out, "<path fill=\"%s\" d=\"M0 %d", colour, CHART_HEIGHT);
    for (const struct timeline_point *point = timeline->points;
         point < timeline->points + timeline->point_count; point++)
        fprintf(page->out, "H%dV%d", place_of(page, point->seconds),
                CHART_HEIGHT -
                    (int)(CHART_HEIGHT * (double)bytes_at(point, series) / (double)max_u64(top, 1)));
    fprintf(page->out, "H%dV%dZ\"/>", place_of(page, timeline->seconds), CHART_HEIGHT);
    end_drawing(page);
}

static uint64_t capacity_of(const json_t *status, enum tier tier)
{
    uint64_t bytes = 0;
    json_t *server;
    size_t i;

    json_array_foreach (json_object_get(status, "servers"), i, server)
        bytes += json_count(json_object_get(server, "capacity"), tier_name(tier));
    return bytes;
}

static void print_charts(const struct page *page)
{
    static const char *const tiers[TIER_COUNT] = {"DRAM", "SSD", "Burst buffer", "The last log"};
    const struct timeline_point peak = timeline_peak(page->timeline);

    fputs("<h2>The cache over time</h2>\n<p>Data is at risk while the disk lacks it. The tiers also keep "
          "flushed "
          "data until they need its room. Each chart is as high as its peak, and the dashed line is the end "
          "of the "
          "program.\n",
          page->out);
    begin_time_table(page);
    fprintf(page->out, "<tr><th>Data at risk<br><small>up to %s</small>", size_text(peak.dirty).text);
    print_chart(page, TIER_COUNT, peak.dirty, phases[PHASE_WAITING].colour);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        if (peak.held[tier] == 0)
            continue;
        fprintf(page->out, "<tr><th>%s<br><small>up to %s of %s</small>", tiers[tier],
                size_text(peak.held[tier]).text, size_text(capacity_of(page->timeline->status, tier)).text);
        print_chart(page, tier, peak.held[tier], phases[PHASE_WRITING].colour);
    }
    fputs("</table>\n", page->out);
}

static void print_file(const struct page *page, const struct timeline_file *file)
{
    fputs("<tr><th>", page->out);
    print_text(page->out, file->path);
    fprintf(page->out, " <small>%s</small>", size_text(file->size).text);
    begin_drawing(page, "file");
    for (size_t i = 0; i < file->span_count; i++) {
        const struct timeline_span *span = &file->spans[i];
        const double end = i + 1 < file->span_count ? span[1].seconds : page->timeline->seconds;
        const int start = place_of(page, span->seconds);

        if (span->phase != PHASE_GONE)
            fprintf(page->out,
                    "<rect x=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"><title>%s: %s</title></rect>",
                    start, place_of(page, end) - start + 1, CHART_HEIGHT, phases[span->phase].colour,
                    phases[span->phase].name, duration_text(end - span->seconds).text);
    }
    end_drawing(page);
}

static void print_files(const struct page *page)
{
    const struct timeline *timeline = page->timeline;

    fputs("<h2>Files</h2>\n<p>", page->out);
    for (enum file_phase phase = 0; phase < PHASE_GONE; phase++)
        fprintf(page->out, "<span class=\"key\" style=\"background: %s\"></span>%s", phases[phase].colour,
                phases[phase].name);
    fputc('\n', page->out);
    begin_time_table(page);
    for (size_t i = 0; i < timeline->file_count; i++)
        print_file(page, &timeline->files[i]);
    fputs("</table>\n", page->out);
    if (timeline->lacks_files)
        fprintf(page->out, "<p>Only the first %d files are shown.\n", TIMELINE_FILES);
    fprintf(page->out,
            "<p><small>The drawings come from %ju samples of the status, so they miss what began and ended "
            "between "
            "two. A bar ends early if its file was renamed, deleted or evicted before a sample found it on "
            "disk.</small>\n",
            (uintmax_t)timeline->samples);
}

void report_page_write(FILE *out, const struct run_facts *run, const struct timeline *timeline)
{
    const struct page page = {out, run, timeline};

    fputs(head, out);
    print_outcome(&page);
    if (timeline->status) {
        print_totals(&page);
        print_advice(&page);
        print_charts(&page);
        print_files(&page);
    } else {
        fputs("<p>The servers never answered, so there is no more to show.\n", out);
    }
    fputs("</html>\n", out);
}
