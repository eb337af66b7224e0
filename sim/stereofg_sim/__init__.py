"""cocotb benches, and the compiled simulation that serves as a device."""
