// Every kind of matrix instruction that the architecture has, and an array that must live in local memory.
#define ANY(text) asm volatile("{ .reg .b32 r<8>; .reg .f32 f<4>; .reg .f64 d<2>; .reg .b64 x; .reg .pred p; " \
  "ld.volatile.global.v4.b32 {r0, r1, r2, r3}, [%0]; ld.volatile.global.v4.b32 {r4, r5, r6, r7}, [%0];"        \
  "ld.volatile.global.v4.f32 {f0, f1, f2, f3}, [%0]; ld.volatile.global.v2.f64 {d0, d1}, [%0];"                \
  "ld.volatile.global.b64 x, [%0]; setp.ne.b32 p, r0, 0;" text                                                 \
  "st.volatile.global.v4.b32 [%0], {r0, r1, r2, r3}; st.volatile.global.v4.f32 [%0], {f0, f1, f2, f3};"        \
  "st.volatile.global.v2.f64 [%0], {d0, d1}; }" :: "l"(data))
#define F "{f0, f1, f2, f3}"
#define R "{r0, r1, r2, r3}"
#define A "{r4, r5, r6, r7}"
#define WGMMA(text) ANY("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." text \
  "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")

__global__ void everything(int* data) {
  ANY("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 " F ", {r0, r1}, {r2}, " F ";");
  ANY("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r0, r1}, {r2}, {r3}, {r0, r1};");
  ANY("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc {r0, r1}, {r2}, {r3}, {r0, r1};");
#if __CUDA_ARCH__ >= 800
  ANY("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d0, d1}, {d0}, {d1}, {d0, d1};");
  ANY("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 " F ", " A ", " R ", " F ", r0, 0;");
#endif
#if __CUDA_ARCH__ >= 890
  ANY("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 " F ", " A ", {r0, r1}, " F ";");
#endif
#if __CUDA_ARCH__ == 900
  WGMMA("m64n8k16.f32.f16.f16 " F ", x, x, p, 1, 1, 0, 0;");
  WGMMA("m64n8k16.f32.f16.f16 " F ", " A ", x, p, 1, 1, 0;");
  WGMMA("m64n8k32.f32.e4m3.e4m3 " F ", x, x, p, 1, 1;");
  WGMMA("m64n8k32.s32.s8.s8 " R ", x, x, p;");
  WGMMA("m64n8k256.s32.b1.b1.and.popc " R ", x, x, p;");
#elif __CUDA_ARCH__ == 1000
  ANY("tcgen05.mma.cta_group::1.kind::f16 [r0], x, x, r1, p;");
  ANY("tcgen05.mma.cta_group::1.kind::f16 [r0], [r2], x, r1, p;");
  ANY("tcgen05.mma.cta_group::1.kind::i8 [r0], x, x, r1, p;");
  ANY("tcgen05.mma.cta_group::1.kind::f8f6f4 [r0], x, x, r1, p;");
  ANY("tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [r0], x, x, r1, [r2], [r3], p;");
  ANY("tcgen05.mma.cta_group::1.kind::mxf4.block_scale [r0], x, x, r1, [r2], [r3], p;");
#elif __CUDA_ARCH__ == 1200
  ANY("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0 " F ", " A ", {r0, r1}, " F
      ", r2, {0, 0}, r3, {0, 0};");
  ANY("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 " F ", " A ", {r0, r1}, " F
      ", r2, {0, 0}, r3, {0, 0};");
#endif
  int kept[1024];
#pragma unroll 1
  for (int i = 0; i < 1024; ++i) kept[i] = data[i];
  kept[data[64]] = 1;
  data[0] = kept[data[65]];
}

__global__ void plain(int* data) { data[0] = 1; }
