#include "common/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

struct decimal {
    uint64_t whole;
    double fraction;
    const char *unit; /* What follows the number. */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool parse_decimal(const char *text, struct decimal *number)
{
    int digits = 0;

    *number = (struct decimal){0};
    text += *text == '+';
    for (; is_digit(*text); text++, digits++)
        if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
            __builtin_add_overflow(number->whole, *text - '0', &number->whole))
            return false;
    if (*text == '.') {
        double numerator = 0;
        double denominator = 1;

        for (text++; is_digit(*text); text++, digits++) {
            if (denominator < 1e15) {
                numerator = numerator * 10 + (*text - '0');
                denominator *= 10;
            }
        }
        number->fraction = numerator / denominator;
    }
    number->unit = text + strspn(text, " \t");
    return digits > 0;
}

/* `words` are separated by commas; an empty one matches the empty text. */
static bool is_one_of(const char *text, const char *words)
{
    size_t length = strlen(text);

    for (;;) {
        size_t word = strcspn(words, ",");

        if (word == length && strncasecmp(text, words, length) == 0)
            return true;
        if (!words[word])
            return false;
        words += word + 1;
    }
}

bool parse_bool(const char *text, bool *value)
{
    bool yes = is_one_of(text, "1,true,yes,y,on,enable,enabled");

    if (!yes && !is_one_of(text, "0,false,no,n,off,disable,disabled"))
        return false;
    *value = yes;
    return true;
}

bool parse_count(const char *text, uint64_t *count)
{
    struct decimal number;

    if (!parse_decimal(text, &number) || strchr(text, '.') || *number.unit || number.whole > INT64_MAX)
        return false;
    *count = number.whole;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const char *const units[] = {",b,byte,bytes", "k,kb,ki,kib", "m,mb,mi,mib",
                                        "g,gb,gi,gib",   "t,tb,ti,tib", "p,pb,pi,pib"};
    struct decimal number;

    if (!parse_decimal(text, &number))
        return false;
    for (size_t i = 0; i < LENGTH(units); i++) {
        uint64_t unit = (uint64_t)1 << (10 * i);

        if (!is_one_of(number.unit, units[i]))
            continue;
        if (number.whole > INT64_MAX / unit || (unit == 1 && strchr(text, '.') && number.fraction > 0))
            return false;
        *bytes = number.whole * unit + (uint64_t)(number.fraction * (double)unit);
        return true;
    }
    return false;
}

bool parse_percent(const char *text, double *fraction)
{
    struct decimal number;

    if (!parse_decimal(text, &number) || strcmp(number.unit, "%") != 0)
        return false;

    double percent = (double)number.whole + number.fraction;

    if (percent <= 0 || percent > 100)
        return false;
    *fraction = percent / 100;
    return true;
}

bool parse_seconds(const char *text, double *seconds)
{
    static const struct {
        const char *names;
        double seconds;
    } units[] = {
        {"ms", 0.001},
        {",s,sec,secs,second,seconds", 1},
        {"m,min,mins,minute,minutes", 60},
        {"h,hr,hour,hours", 3600},
        {"d,day,days", 86400},
    };
    const double longest = 1e9; /* In nanoseconds this still fits 63 bits. */
    struct decimal number;

    if (!parse_decimal(text, &number))
        return false;
    for (size_t i = 0; i < LENGTH(units); i++) {
        double value = ((double)number.whole + number.fraction) * units[i].seconds;

        if (is_one_of(number.unit, units[i].names) && value <= longest) {
            *seconds = value;
            return true;
        }
    }
    return false;
}

struct short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text result;
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1023.95; unit++)
        value /= 1024;

    unsigned tenths = (unsigned)(value * 10 + 0.5);

    if (unit == 0)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
    else
        snprintf(result.text, sizeof result.text, "%u.%u %s", tenths / 10, tenths % 10, units[unit]);
    return result;
}

struct short_text duration_text(double seconds)
{
    struct short_text result;
    uint64_t hundredths = seconds > 0 && seconds < 1e15 ? (uint64_t)(seconds * 100 + 0.5) : 0;
    uint64_t whole = hundredths / 100;

    if (whole < 10)
        snprintf(result.text, sizeof result.text, "%" PRIu64 ".%02" PRIu64 " s", whole, hundredths % 100);
    else if (whole < 60)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " s", whole);
    else if (whole < 3600)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " min %" PRIu64 " s", whole / 60, whole % 60);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 " h %" PRIu64 " min", whole / 3600,
                 whole % 3600 / 60);
    return result;
}

uint64_t count_in_variable(const char *name)
{
    const char *text = getenv(name);
    uint64_t count = 0;

    return text && parse_count(text, &count) ? count : 0;
}
