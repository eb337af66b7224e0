// Plays cameras.bin into the video core, a clock at a time, and writes what comes out and then the registers.
module replay;
    localparam FIFO = 16, REGISTERS = 64, IDLE = 16'hFFFF;

    reg aclk = 0, aresetn = 0, ended = 0, arvalid = 0;
    always #5 aclk = !aclk;
    initial #22 aresetn = 1;

    integer cameras = $fopen("cameras.bin", "rb");
    integer results = $fopen("results.txt", "w");
    integer registers = $fopen("registers.txt", "w");
    reg [31:0] word, arriving = {IDLE, IDLE};
    always @(posedge aclk)
        if (aresetn && !ended) begin
            ended <= $fread(word, cameras) != 4;
            arriving <= word;
        end

    // The cameras cannot wait, so each has a small FIFO.
    wire [1:0] valid, ready;
    wire [9:0] pixel[0:1];
    for (genvar n = 0; n < 2; n = n + 1) begin : view
        wire [15:0] next = ended ? IDLE : arriving[31-16*n-:16];
        reg [9:0] fifo[0:FIFO-1];
        integer written = 0, taken = 0;
        assign valid[n] = written != taken;
        assign pixel[n] = fifo[taken%FIFO];
        always @(posedge aclk) begin
            if (valid[n] && ready[n]) taken <= taken + 1;
            if (next != IDLE) begin
                if (written - taken == FIFO) $fatal(1, "camera %0d lost a pixel", n);
                fifo[written%FIFO] <= next;
                written <= written + 1;
            end
        end
    end

    wire [15:0] disparity;
    wire [31:0] rdata;
    wire offered, sof, eol, arready, rvalid;
    integer register = 0;
    stereofg_video core (
        .aclk(aclk), .aresetn(aresetn),
        .s_axis_left_tvalid(valid[0]), .s_axis_left_tready(ready[0]),
        .s_axis_left_tdata(pixel[0][7:0]), .s_axis_left_tuser(pixel[0][8]), .s_axis_left_tlast(pixel[0][9]),
        .s_axis_right_tvalid(valid[1]), .s_axis_right_tready(ready[1]),
        .s_axis_right_tdata(pixel[1][7:0]), .s_axis_right_tuser(pixel[1][8]), .s_axis_right_tlast(pixel[1][9]),
        .m_axis_tvalid(offered), .m_axis_tready(1'b1), .m_axis_tdata(disparity), .m_axis_tuser(sof), .m_axis_tlast(eol),
        .s_axi_awvalid(1'b0), .s_axi_wvalid(1'b0), .s_axi_bready(1'b1),
        .s_axi_arvalid(arvalid), .s_axi_arready(arready), .s_axi_araddr(4 * register),
        .s_axi_rvalid(rvalid), .s_axi_rready(1'b1), .s_axi_rdata(rdata)
    );

    integer quiet = 0;
    always @(posedge aclk) begin
        if (offered) $fdisplay(results, "%0d %0d %0d", disparity, sof, eol);
        quiet <= ended && !offered ? quiet + 1 : 0;
        if (quiet == 10000) arvalid <= 1;
        if (arvalid && arready) register <= register + 1;
        if (rvalid) $fdisplay(registers, "%0d", rdata);
        if (rvalid && register == REGISTERS) $finish;
    end
endmodule
