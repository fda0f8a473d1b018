// programs.oscillators by hand: a thread integrates one member, with its own step sizes.
struct State {
  Real x, v;
  State operator+(State other) const { return {x + other.x, v + other.v}; }
  State operator*(Real factor) const { return {x * factor, v * factor}; }
};

extern "C" __global__ void jaxkernels_fused(const Real* __restrict__ damping, State* ends) {
  const int member = blockIdx.x * blockDim.x + threadIdx.x;
  if (member >= kBatch) return;
  const Real mu = damping[member];
  const auto field = [=](State y) { return State{y.v, mu * (1 - y.x * y.x) * y.v - y.x}; };
  const auto scaled = [](Real error, Real y) { return fabs(error) / (1 + fabs(y)); };
  State y{2, 0}, k1 = field(y);
  for (Real t = 0, h = Real(0.01); t < kEnd;) {
    h = fmin(h, kEnd - t);
    const State k2 = field(y + k1 * (h / 2)), k3 = field(y + k2 * (h * Real(0.75)));
    const State next = y + (k1 * 2 + k2 * 3 + k3 * 4) * (h * Real(1.0 / 9)), k4 = field(next);
    const State error = (k1 * -5 + k2 * 6 + k3 * 8 + k4 * -9) * (h * Real(1.0 / 72));
    const Real ratio = fmax(scaled(error.x, y.x), scaled(error.v, y.v)) * (1 / kTolerance);
    if (ratio <= 1) t += h, y = next, k1 = k4;
    h *= fmin(fmax(Real(0.9) * rcbrt(ratio), Real(0.2)), Real(5));
  }
  ends[member] = y;
}
