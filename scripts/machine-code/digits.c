/* A small fixed-point classifier: convolution, pooling, a dense layer and a ranking, on made-up weights and images.
 *
 * It prints each image's three best classes and a checksum of its scores. With -ffreestanding, on x86-64, it needs no
 * C library and makes no system call but write and exit.
 */

enum { SIDE = 8, TAPS = 3, CHANNELS = 2, MAP = SIDE - TAPS + 1, POOLED = MAP / 2, CLASSES = 6, IMAGES = 2 };
enum { FEATURES = CHANNELS * POOLED * POOLED };

#define APART __attribute__((noinline))

static signed char kernels[CHANNELS][TAPS][TAPS];
static signed char weights[CLASSES][FEATURES];
static unsigned state = 12345;

#if __STDC_HOSTED__
#include <stdio.h>

static void emit(const char *text, long length) { fwrite(text, 1, length, stdout); }
#else
static long system_call(long number, long first, const void *second, long third) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return result;
}

static void emit(const char *text, long length) { system_call(1, 1, text, length); }

int main(void);

__attribute__((force_align_arg_pointer)) void _start(void) {
    system_call(60, main(), 0, 0);
    __builtin_trap();
}
#endif

APART static void fill(signed char *values, int count) {
    for (int i = 0; i < count; i++) {
        state = state * 1664525u + 1013904223u;
        values[i] = (signed char)(state >> 24);
    }
}

APART static void convolve(signed char image[SIDE][SIDE], signed char kernel[TAPS][TAPS], int map[MAP][MAP]) {
    for (int y = 0; y < MAP; y++) {
        for (int x = 0; x < MAP; x++) {
            int sum = 0;
            for (int dy = 0; dy < TAPS; dy++) {
                for (int dx = 0; dx < TAPS; dx++) sum += image[y + dy][x + dx] * kernel[dy][dx];
            }
            map[y][x] = sum > 0 ? sum / 96 : sum / 960;
        }
    }
}

APART static void pool(int map[MAP][MAP], int *features) {
    for (int cell = 0; cell < POOLED * POOLED; cell++) {
        int y = cell / POOLED * 2, x = cell % POOLED * 2, most = map[y][x];
        for (int corner = 1; corner < 4; corner++) {
            int value = map[y + corner / 2][x + corner % 2];
            if (value > most) most = value;
        }
        features[cell] = most;
    }
}

APART static void dense(const int *features, int *scores) {
    for (int class = 0; class < CLASSES; class++) {
        scores[class] = 0;
        for (int i = 0; i < FEATURES; i++) scores[class] += weights[class][i] * features[i];
    }
}

APART static void rank(const int *scores, int *order) {
    for (int class = 0; class < CLASSES; class++) {
        int place = class;
        for (; place > 0 && scores[order[place - 1]] < scores[class]; place--) order[place] = order[place - 1];
        order[place] = class;
    }
}

APART static void print(unsigned number, char end) {
    char text[12];
    int start = sizeof text;
    text[--start] = end;
    do text[--start] = (char)('0' + number % 10);
    while (number /= 10);
    emit(text + start, (long)sizeof text - start);
}

int main(void) {
    fill(&kernels[0][0][0], sizeof kernels);
    fill(&weights[0][0], sizeof weights);
    for (int number = 0; number < IMAGES; number++) {
        signed char image[SIDE][SIDE];
        int map[MAP][MAP], features[FEATURES], scores[CLASSES], order[CLASSES];
        unsigned checksum = 0;
        fill(&image[0][0], sizeof image);
        for (int channel = 0; channel < CHANNELS; channel++) {
            convolve(image, kernels[channel], map);
            pool(map, features + channel * POOLED * POOLED);
        }
        dense(features, scores);
        rank(scores, order);
        for (int class = 0; class < CLASSES; class++) checksum = checksum * 31 + (unsigned)scores[class];
        for (int place = 0; place < 3; place++) print((unsigned)order[place], ' ');
        print(checksum, '\n');
    }
    return 0;
}
