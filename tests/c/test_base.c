#include "base/list.h"
#include "base/map.h"
#include "base/small_float.h"
#include "base/text.h"
#include "check.h"

#include <math.h>
#include <string.h>

static const FloatFormat half = {5, 10, true, false}, e4m3 = {4, 3, false, true};

static void test_lists_and_maps_keep_what_they_are_given(Context *context)
{
    LIST(const char *) names = {0};
    Map map = {0};
    for (int i = 0; i < 1000; i++) {
        LIST_PUSH(context, &names, string_printf(context, "name %d", i));
        map_put_string(context, &map, names.items[i], (void *)names.items[i]);
    }
    for (int i = 0; i < 1000; i++)
        CHECK(map_get_string(&map, string_printf(context, "name %d", i)) == names.items[i]);
    CHECK(map_get_string(&map, "name 1000") == NULL);
}

static void fail_inside_a_call(Context *context, void *source)
{
    Span *call = NEW(context, Span);
    *call = (Span){source, 0, 4, NULL};
    fail_at(context, TILEC_ERROR_COMPILE, (Span){source, 14, 17, call}, "no %s", "luck");
}

static void test_a_failure_shows_its_line_and_its_callers(Context *context)
{
    const char *text = "f(x)\r\n\t\xC3\xA9 = (a+b.c)\n";
    Source source = {"kernel.py", text, strlen(text), 7};
    CHECK(context_run(context, fail_inside_a_call, &source) == TILEC_ERROR_COMPILE);
    CHECK(strcmp(context->diagnostic.message, "kernel.py:8:8: error: no luck\n"
                                              "    \xC3\xA9 = (a+b.c)\n"
                                              "          ^~~\n"
                                              "kernel.py:7:1: note: called from here\n"
                                              "    f(x)\n"
                                              "    ^~~~") == 0);
}

static void test_small_floats_round_once(Context *context)
{
    (void)context;
    for (uint32_t bits = 0; bits < 0x7BFF; bits++) {
        double low = float_decode(half, bits), middle = (low + float_decode(half, bits + 1)) / 2;
        CHECK(float_encode(half, low, ROUND_UP) == bits);
        CHECK(float_encode(half, middle, ROUND_NEAREST_EVEN) == bits + bits % 2);
        CHECK(float_encode(half, nextafter(middle, INFINITY), ROUND_NEAREST_EVEN) == bits + 1);
        CHECK(float_encode(half, -middle, ROUND_TOWARD_ZERO) == (0x8000 | bits));
        CHECK(float_encode(half, -middle, ROUND_DOWN) == (0x8000 | (bits + 1)));
    }
    CHECK(float_encode(half, 65520, ROUND_NEAREST_EVEN) == 0x7C00);
    CHECK(float_encode(half, 1e9, ROUND_TOWARD_ZERO) == 0x7BFF);
    CHECK(float_decode(e4m3, float_encode(e4m3, INFINITY, ROUND_NEAREST_EVEN)) == 448);
    CHECK(isnan(float_decode(e4m3, 0xFF)));
}

int main(void)
{
    RUN(test_lists_and_maps_keep_what_they_are_given);
    RUN(test_a_failure_shows_its_line_and_its_callers);
    RUN(test_small_floats_round_once);
    return check_summary();
}
