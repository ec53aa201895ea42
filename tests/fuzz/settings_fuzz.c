/* Any bytes as a settings file: no crash, and whatever is accepted reads back from its printed form. */
#include "common/option_table.h"
#include "common/settings_file.h"
#include "tests/fuzz/text_input.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings settings = {.copies = 1};
    struct text_file file;

    if (read_as_text(data, size, &file) != 0)
        return 0;
    settings_file_apply(&settings, &file, "fuzz.conf", false);
    text_file_close(&file);
    pattern_list_matches(settings.include, "/scratch/run/a.h5");
    pattern_list_matches_host(settings.include, "node11.site");
    for (const struct option_row *option = option_table; option->name; option++) {
        setting_TEXT text;

        option_format(&settings, option, text);

        int error = option_set(&settings, option, option->name, text, SOURCE_FLAG);

        assert(error == 0);
    }
    return 0;
}
