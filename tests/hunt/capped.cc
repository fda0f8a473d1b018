// Prints the status that each QR iteration reaches on a matrix that cannot converge. The targets
// refuse NaN beforehand, so only a direct call gets that far.
#include <cstdio>
#include <initializer_list>

#include "algorithms/core/scaling.h"
#include "algorithms/steps/bidiagonal.h"
#include "algorithms/steps/francis.h"
#include "algorithms/steps/tridiagonal.h"

using namespace jaxkernels;

int main() {
  constexpr int n = 4;
  constexpr SerialTeam team;
  const auto print = [](bool unconverged) {
    std::printf("%g\n", Scaling<double>{1, true}.Status(unconverged));
  };
  double h[n * n];
  for (int i = 0; i < n * n; ++i) h[i] = i / n > i % n + 1 ? 0 : NAN;
  print(IterateToSchurForm(team, SchurFactors<double>{{h, n}, {}, n, SchurParts::kForm}));

  Rotation<double> storage[2][n];
  RotationLog<double> left({}, n, {storage[0], n}, nullptr), right({}, n, {storage[1], n}, nullptr);
  for (const bool bidiagonal : {false, true}) {
    double d[n] = {1, 2, 3, 4}, e[n] = {NAN, NAN, NAN};
    print(bidiagonal ? DiagonalizeBidiagonal(team, d, e, n, left, right)
                     : DiagonalizeTridiagonal(team, d, e, n, left));
  }
}
