/* Mutates text a word at a time. Changing an extent or a type everywhere at once often leaves a
 * graph that still parses, which changing bytes seldom does. */
#include "support/dice.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

typedef struct Word {
    const char *chars;
    size_t length;
} Word;

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '%' || c == '-';
}

/* The word at `at`, or else the one character there. */
static Word word_at(const char *text, size_t size, size_t at) {
    size_t end = at + 1;
    while (is_in_word(text[at]) && end < size && is_in_word(text[end]))
        end++;
    while (at && is_in_word(text[at]) && is_in_word(text[at - 1]))
        at--;
    return (Word){text + at, end - at};
}

static Word any_word(Dice *dice, const char *text, size_t size) {
    return word_at(text, size, (size_t)roll(dice, 0, (int)size - 1));
}

static Word replacement(Dice *dice, Word old, const char *text, size_t size) {
    static const char *const numbers[] = {"0",
                                          "1",
                                          "2",
                                          "3",
                                          "17",
                                          "-1",
                                          "65536",
                                          "4294967296",
                                          "281474976710656",
                                          "9223372036854775807"};
    static const char *const dtypes[] = {"bool",  "int8",   "uint16",  "int32",
                                         "int64", "uint64", "float32", "float64"};
    const char *chars = NULL;
    if (isdigit((unsigned char)*old.chars))
        chars = ONE_OF(dice, numbers);
    else if (old.chars + old.length < text + size && old.chars[old.length] == '[')
        chars = ONE_OF(dice, dtypes);
    if (chars)
        return (Word){chars, strlen(chars)};
    Word other = any_word(dice, text, size);
    for (int tries = 0; tries < 32 && *old.chars == '%' && *other.chars != '%'; tries++)
        other = any_word(dice, text, size);
    return other;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    Dice dice = {seed};
    char *text = size && chance(&dice, 70) ? malloc(size) : NULL;
    if (!text)
        return LLVMFuzzerMutate(data, size, capacity);
    memcpy(text, data, size);
    Word old = any_word(&dice, text, size);
    Word fresh = replacement(&dice, old, text, size);
    bool is_everywhere = chance(&dice, 50);
    size_t length = 0;
    for (size_t at = 0; at < size;) {
        Word word = word_at(text, size, at);
        at += word.length;
        bool is_equal = word.length == old.length && !memcmp(word.chars, old.chars, old.length);
        if (word.chars == old.chars || (is_everywhere && is_equal && at > strlen("frit 1")))
            word = fresh;
        if (length + word.length > capacity)
            break;
        memcpy(data + length, word.chars, word.length);
        length += word.length;
    }
    free(text);
    return length;
}
