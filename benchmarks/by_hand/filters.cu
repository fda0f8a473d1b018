// programs.filters by hand: a thread keeps one filter in registers, and uses the symmetry of its
// covariances. With S = L L^T and W = P H^T L^-T, the update is x += W L^-1 r and P -= W W^T.
#define FOR(i, end) _Pragma("unroll") for (int i = 0; i < (end); ++i)

extern "C" __global__ void __launch_bounds__(128, 1)
    jaxkernels_fused(const Real* __restrict__ fs, const Real* __restrict__ hs,
                     const Real* __restrict__ ys, Real* likelihoods) {
  const long long member = blockIdx.x * blockDim.x + threadIdx.x;
  if (member >= kBatch) return;
  Real f[kN][kN], h[kM][kN], p[kN][kN], x[kN] = {}, total = 0;
  FOR(i, kN) FOR(j, kN) f[i][j] = fs[(member * kN + i) * kN + j], p[i][j] = i == j;
  FOR(i, kM) FOR(j, kN) h[i][j] = hs[(member * kM + i) * kN + j];
  const auto covariance = [&](int i, int j) { return i > j ? p[i][j] : p[j][i]; };
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
    Real r[kM], moved[kN] = {}, fp[kN][kN] = {}, w[kN][kM] = {}, l[kM][kM], determinant = 1;
    FOR(i, kM) r[i] = ys[(member * kSteps + step) * kM + i];
    FOR(i, kN) FOR(k, kN) moved[i] += f[i][k] * x[k];
    FOR(i, kN) FOR(j, kN) FOR(k, kN) fp[i][j] += f[i][k] * covariance(k, j);
    FOR(i, kN) FOR(j, i + 1) {
      p[i][j] = i == j ? Real(0.1) : 0;
      FOR(k, kN) p[i][j] += fp[i][k] * f[j][k];
    }
    FOR(i, kN) FOR(j, kM) FOR(k, kN) w[i][j] += covariance(i, k) * h[j][k];
    FOR(i, kM) FOR(k, kN) r[i] -= h[i][k] * moved[k];
    FOR(i, kM) FOR(j, i + 1) {  // The diagonal of `l` holds reciprocals.
      Real s = i == j;
      FOR(k, kN) s += h[i][k] * w[k][j];
      FOR(k, j) s -= l[i][k] * l[j][k];
      if (i == j) determinant *= s;
      l[i][j] = i == j ? rsqrt(s) : s * l[j][j];
    }
    const auto whiten = [&](Real* row) {
      FOR(j, kM) {
        FOR(k, j) row[j] -= l[j][k] * row[k];
        row[j] *= l[j][j];
      }
    };
    whiten(r);
    FOR(i, kN) whiten(w[i]);
    FOR(i, kN) {
      x[i] = moved[i];
      FOR(k, kM) x[i] += w[i][k] * r[k];
      FOR(j, i + 1) FOR(k, kM) p[i][j] -= w[i][k] * w[j][k];
    }
    total += log(determinant);
    FOR(k, kM) total += r[k] * r[k];
  }
  likelihoods[member] = total * Real(-0.5);
}
