// Clocks a design that CXXRTL has translated, and moves bytes through its streams `i` and `o`.
#include <algorithm>
#include <cstring>

// clocks.h defines SYNC_KHZ, and OTHER_CLOCKS(X) as a call X(port, kHz) for each clock besides "sync".
#include "clocks.h"
#include "design.cpp"

using Top = cxxrtl_design::p_top;

template <size_t Bits> static cxxrtl::value<Bits> &now(cxxrtl::value<Bits> &port) { return port; }
template <size_t Bits> static cxxrtl::value<Bits> &now(cxxrtl::wire<Bits> &port) { return port.curr; }

constexpr size_t IN_BYTES = decltype(Top::p_i____payload)::bits / 8;
constexpr size_t OUT_BITS = decltype(Top::p_o____payload)::bits;
constexpr size_t OUT_BYTES = OUT_BITS / 8;

#define ALL_CLOCKS(X) X(p_clk, SYNC_KHZ) OTHER_CLOCKS(X)
#define RATE(port, khz) khz,
constexpr uint64_t STEP_KHZ = std::max({ALL_CLOCKS(RATE)});

// Time moves in periods of the fastest clock. A slower clock rises in its share of those steps, evenly spread.
static bool rises(uint64_t step, uint64_t khz) { return step % STEP_KHZ * khz % STEP_KHZ < khz; }

struct Simulation {
    Top top;
    bool one_pass = top.eval();
    uint64_t step = 0;

    // Leaves the outputs as they are just before this step's rising edges, with those edges ready to be committed.
    // Nothing happens on a falling edge, so a design that settles in one pass is spared it.
    void rise() {
        if (!one_pass) {
#define FALL(port, khz) top.port.set(false);
            ALL_CLOCKS(FALL)
            top.step();
        }
#define RISE(port, khz) top.prev_##port.set(false), top.port.set(rises(step, khz));
        ALL_CLOCKS(RISE)
        top.eval();
        step++;
    }

    // As `rise`, for the next step in which "sync" rises.
    void rise_sync() {
        while (!rises(step, SYNC_KHZ)) {
            rise();
            top.commit();
        }
        rise();
    }
};

struct Progress {
    uint64_t cycles, taken, given;
};

extern "C" {

Simulation *create() { return new Simulation; }

void destroy(Simulation *simulation) { delete simulation; }

size_t output_bytes() { return OUT_BYTES; }

void reset(Simulation *simulation) {
    Top &top = simulation->top;
    top.p_i____valid.set(false);
    top.p_rst.set(true);
    simulation->rise_sync();
    top.commit();
    top.p_rst.set(false);
}

// Runs for `cycles`, or up to an output word whose bit above the whole bytes is set. `output` has room for `cycles`.
void run(Simulation *simulation, const char *input, size_t size, char *output, uint64_t cycles, Progress *progress) {
    Top &top = simulation->top;
    Progress done = {};
    top.p_o____ready.set(true);
    for (bool last = false; !last && done.cycles < cycles; done.cycles++) {
        bool offered = done.taken + IN_BYTES <= size;
        top.p_i____valid.set(offered);
        if (offered) std::memcpy(top.p_i____payload.data, input + done.taken, IN_BYTES);
        simulation->rise_sync();
        if (offered && now(top.p_i____ready)) done.taken += IN_BYTES;
        if (now(top.p_o____valid)) {
            std::memcpy(output + done.given, now(top.p_o____payload).data, OUT_BYTES);
            done.given += OUT_BYTES;
            last = OUT_BITS % 8 && now(top.p_o____payload).bit(OUT_BITS - 1);
        }
        top.commit();
    }
    *progress = done;
}
}
