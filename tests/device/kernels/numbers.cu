#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

// Each of these kernels takes thread i's operands from row i, and writes row i of the results.
#define ROW(array, width) (array + (width) * (blockIdx.x * blockDim.x + threadIdx.x))

__global__ void narrow(float* out, const float* in) {
  const float x = *ROW(in, 1);
  float* y = ROW(out, 4);
  y[0] = __half2float(__float2half(x));
  y[1] = __bfloat162float(__float2bfloat16(x));
  y[2] = float(__nv_fp8_e4m3(x));
  y[3] = float(__nv_fp8_e5m2(x));
}

__global__ void contraction(float* out, const float* in) {
  const float* x = ROW(in, 3);
  float* y = ROW(out, 4);
  y[0] = fmaf(x[0], x[1], x[2]);
  y[1] = __fadd_rn(__fmul_rn(x[0], x[1]), x[2]);
  y[2] = __fmul_rd(x[0], x[1]);
  y[3] = __fmul_ru(x[0], x[1]);
}

__global__ void bits(unsigned* out, const unsigned* in) {
  const unsigned* x = ROW(in, 2);
  unsigned* y = ROW(out, 6);
  y[0] = __popc(x[0]), y[1] = __clz(x[0]), y[2] = __brev(x[0]), y[3] = __umulhi(x[0], x[1]);
  y[4] = __funnelshift_r(x[0], x[1], 12), y[5] = __byte_perm(x[0], x[1], 0x0527);
}

// Functions that are exact on a GPU, so that the host must give the same bits.
__global__ void exact(double* out, const float* in) {
  const float* row = ROW(in, 3);
  const float a = row[0], b = row[1], c = row[2];
  const half p = a, q = b, r = c;
  const nv_bfloat16 u = a, v = b, w = c;
  const int i = __float_as_int(a), j = __float_as_int(b);
  double* y = ROW(out, 48);
  *y++ = __fadd_rz(a, b), *y++ = __fdiv_ru(a, b), *y++ = __fsqrt_rd(a), *y++ = __fmaf_rd(a, b, c), *y++ = __frcp_rn(a);
  *y++ = a / b, *y++ = sqrtf(a), *y++ = fminf(a, b), *y++ = __saturatef(a), *y++ = rintf(a), *y++ = roundf(a);
  *y++ = __float2int_rn(a), *y++ = __float2uint_rd(a), *y++ = __float2ll_ru(a), *y++ = __float2ull_rz(a);
  *y++ = __double2int_rz(a), *y++ = __double2uint_rn(a), *y++ = __int2float_rz(i), *y++ = __uint2float_ru(i);
  *y++ = __double2float_rd(double(a) * b), *y++ = __ddiv_ru(a, b);
  *y++ = float(p + q), *y++ = float(p * q), *y++ = float(__hfma(p, q, r)), *y++ = float(__hmax(p, q)), *y++ = __hne(p, q);
  *y++ = float(__hadd_sat(p, q)), *y++ = float(__float2half_rz(a)), *y++ = float(__float2half_ru(a)), *y++ = __half2int_rn(p);
  *y++ = __high2float(__hmul2(__halves2half2(p, q), __half2half2(r))), *y++ = float(__int2half_rd(i >> 14));
  *y++ = float(u - v), *y++ = float(__hmul_rn(u, v)), *y++ = float(__hfma(u, v, w)), *y++ = float(__float2bfloat16_rd(a));
  *y++ = __low2float(__hfma2_relu(__floats2bfloat162_rn(a, b), __float2bfloat162_rn(b), __bfloat162bfloat162(w)));
  *y++ = __mul24(i, j), *y++ = __mulhi(i, j), *y++ = __sad(i, j, 7), *y++ = __rhadd(i, j), *y++ = __dp4a(i, j, 3);
  *y++ = __funnelshift_lc(i, j, j & 63), *y++ = __byte_perm(i, j, i & 0x7777), *y++ = __ffs(i), *y++ = min(i, unsigned(j));
  *y++ = __nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E5M2) & 0x7c, *y++ = __half2short_rz(p);
}
