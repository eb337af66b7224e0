// An example bench for @MODULE@, in plain Verilog-2005. Copy it and change it as you like.
//
// Two cameras send the same raw pair twice. The first time, the left one drops a pixel. The bench checks that the core
// counts that fault, and that the second frame equals the golden model's. It prints PASS, or else FAIL and calls $stop.
//
// Run it in this folder, with either simulator:
//   $ verilator --binary -j 0 -Wno-fatal -Wno-lint bench.v PATH/TO/CORE.v && obj_dir/Vbench
//   $ iverilog -g2005 -o bench bench.v PATH/TO/CORE.v && vvp -N bench

// A camera that can wait. It plays a file that has a pixel a line, in hexadecimal.
module @MODULE@_camera #(
    parameter FILE = "",
    parameter WIDTH = 1,
    parameter HEIGHT = 1,
    parameter FRAMES = 1,
    parameter DELAY = 0,     // clocks before the first pixel
    parameter DROPPED = -1   // the pixel that is never sent, counted from the first of all
) (
    input clk,
    input enable,
    output [7:0] tdata,
    output tvalid,
    input tready,
    output tuser,
    output tlast
);
    localparam LINE_BLANK = 8;  // clocks
    localparam FRAME_BLANK = 16 * WIDTH;

    reg [7:0] image[0:WIDTH*HEIGHT-1];
    initial $readmemh(FILE, image);

    integer sent = 0;
    integer blank = DELAY;
    wire [31:0] index = sent % (WIDTH * HEIGHT);
    wire active = enable && blank == 0 && sent < FRAMES * WIDTH * HEIGHT;

    assign tdata = image[index];
    assign tvalid = active && sent != DROPPED;
    assign tuser = index == 0;
    assign tlast = index % WIDTH == WIDTH - 1;

    always @(posedge clk)
        if (enable && blank != 0) begin
            blank <= blank - 1;
        end else if (active && (tready || !tvalid)) begin
            sent <= sent + 1;
            if (tlast) blank <= index == WIDTH * HEIGHT - 1 ? FRAME_BLANK : LINE_BLANK;
        end
endmodule

module @MODULE@_bench;
    localparam WIDTH = @width@;
    localparam HEIGHT = @height@;
    localparam OUTPUT_HEIGHT = @output_height@;
    localparam SKEW = @skew@;  // lines by which the right camera is late
    localparam RESULTS = WIDTH * OUTPUT_HEIGHT;
    localparam TIMEOUT = 20 * (WIDTH + 100) * (OUTPUT_HEIGHT + HEIGHT + SKEW + 20);  // clocks

    // Byte offsets of registers. The C header has them all.
    localparam UNIQUENESS = @UNIQUENESS_OFFSET@;
    localparam FRAMES = @FRAMES_OFFSET@;
    localparam LEFT_SHORT_LINES = @LEFT_SHORT_LINES_OFFSET@;

    reg aclk = 0, aresetn = 0, cameras_on = 0;
    always #5 aclk = !aclk;

    wire [7:0] left_tdata, right_tdata;
    wire left_tvalid, left_tready, left_tuser, left_tlast;
    wire right_tvalid, right_tready, right_tuser, right_tlast;
    @MODULE@_camera #(
        .FILE("left.hex"), .WIDTH(WIDTH), .HEIGHT(HEIGHT), .FRAMES(2), .DROPPED(1)
    ) left (
        aclk, cameras_on, left_tdata, left_tvalid, left_tready, left_tuser, left_tlast
    );
    @MODULE@_camera #(
        .FILE("right.hex"), .WIDTH(WIDTH), .HEIGHT(HEIGHT), .FRAMES(2), .DELAY(SKEW * WIDTH)
    ) right (
        aclk, cameras_on, right_tdata, right_tvalid, right_tready, right_tuser, right_tlast
    );

    wire [15:0] disparity;
    wire disparity_valid, frame_starts, line_ends;
    reg [@address_bits@-1:0] address = 0;
    reg [31:0] wdata = 0;
    reg awvalid = 0, wvalid = 0, arvalid = 0;
    wire [31:0] rdata;
    wire [1:0] bresp, rresp;
    wire awready, wready, bvalid, arready, rvalid;

    @MODULE@ core (
        .aclk(aclk), .aresetn(aresetn),

        .s_axis_left_tdata(left_tdata), .s_axis_left_tvalid(left_tvalid), .s_axis_left_tready(left_tready),
        .s_axis_left_tuser(left_tuser), .s_axis_left_tlast(left_tlast),

        .s_axis_right_tdata(right_tdata), .s_axis_right_tvalid(right_tvalid), .s_axis_right_tready(right_tready),
        .s_axis_right_tuser(right_tuser), .s_axis_right_tlast(right_tlast),

        .m_axis_tdata(disparity), .m_axis_tvalid(disparity_valid), .m_axis_tready(1'b1),
        .m_axis_tuser(frame_starts), .m_axis_tlast(line_ends),

        .s_axi_awaddr(address), .s_axi_awvalid(awvalid), .s_axi_awready(awready),
        .s_axi_wdata(wdata), .s_axi_wstrb(4'hF), .s_axi_wvalid(wvalid), .s_axi_wready(wready),
        .s_axi_bresp(bresp), .s_axi_bvalid(bvalid), .s_axi_bready(1'b1),
        .s_axi_araddr(address), .s_axi_arvalid(arvalid), .s_axi_arready(arready),
        .s_axi_rdata(rdata), .s_axi_rresp(rresp), .s_axi_rvalid(rvalid), .s_axi_rready(1'b1)
    );

    // Both frames must have their markers, and the second the right disparities.
    reg [15:0] expected[0:RESULTS-1];
    initial $readmemh("expected.hex", expected);
    integer received = 0, wrong = 0;
    wire [31:0] index = received % RESULTS;
    wire markers_right = frame_starts === (index == 0) && line_ends === (index % WIDTH == WIDTH - 1);

    always @(posedge aclk)
        if (disparity_valid) begin
            received <= received + 1;
            if (!markers_right || (received >= RESULTS && disparity !== expected[index])) begin
                if (wrong == 0)
                    $display("Row %0d, column %0d: got %h, expected %h",
                             index / WIDTH, index % WIDTH, disparity, expected[index]);
                wrong <= wrong + 1;
            end
        end

    task require(input holds, input [8*40-1:0] what);
        if (holds !== 1) begin
            $display("FAIL: %0s", what);
            $stop;
        end
    endtask

    // These two act on falling edges, so that they do not race with the core.
    task write_register(input [31:0] offset, input [31:0] value);
        begin
            @(negedge aclk) {address, wdata, awvalid, wvalid} = {offset, value, 2'b11};
            while (!(awready && wready)) @(negedge aclk);
            @(negedge aclk) {awvalid, wvalid} = 0;
            while (!bvalid) @(negedge aclk);
            require(bresp == 0, "the core refused a write");
        end
    endtask

    task expect_register(input [31:0] offset, input [31:0] value);
        begin
            @(negedge aclk) {address, arvalid} = {offset, 1'b1};
            while (!arready) @(negedge aclk);
            @(negedge aclk) arvalid = 0;
            while (!rvalid) @(negedge aclk);
            require(rresp == 0 && rdata == value, "a register has the wrong value");
        end
    endtask

    initial begin
        repeat (4) @(negedge aclk);
        aresetn = 1;
        // The core needs no write. This one shows how, and keeps the value that expected.hex was made with.
        write_register(UNIQUENESS, @uniqueness@);
        cameras_on = 1;
        while (received < 2 * RESULTS) @(negedge aclk);
        require(wrong == 0, "the output differs from expected.hex");
        expect_register(LEFT_SHORT_LINES, 1);
        expect_register(FRAMES, 2);
        $display("PASS: %0d disparities equal the golden model's", RESULTS);
        $finish;
    end

    initial begin
        repeat (TIMEOUT) @(negedge aclk);
        require(0, "the core stopped");
    end
endmodule
