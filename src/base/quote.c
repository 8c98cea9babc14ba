#include "base/quote.h"

/* The bytes of the UTF-8 character at `at`, or 0 if there is none. */
static int character_length(const unsigned char *at) {
    if (*at < 0x80)
        return 1;
    int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    unsigned code = *at & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    static const unsigned least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    bool has_lead = *at >= 0xc0 && *at < 0xf8;
    return has_lead && code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

bool is_utf8(const char *string) {
    for (int length = 1; length && *string; string += length)
        length = character_length((const unsigned char *)string);
    return !*string;
}

void text_append_escaped(Text *text, const char *string, Escape escape) {
    while (*string) {
        int length = character_length((const unsigned char *)string);
        bool is_control = length == 1 && (*string < ' ' || *string == 0x7f);
        if (is_control && escape == ESCAPE_EXACT)
            text_append(text, "\\u%04x", (unsigned)*string);
        else if (is_control || !length)
            text_append(text, "?");
        else if (*string == '"' || *string == '\\')
            text_append(text, "\\%c", *string);
        else if (*string == '&' && escape == ESCAPE_DOT)
            text_append(text, "&amp;");
        else
            text_append(text, "%.*s", length, string);
        string += length ? length : 1;
    }
}

void text_append_quoted(Text *text, const char *string) {
    text_append(text, "\"");
    text_append_escaped(text, string, ESCAPE_EXACT);
    text_append(text, "\"");
}
