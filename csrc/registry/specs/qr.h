// Householder QR. Reflectors, their signs and tau are as in LAPACK.
#pragma once

#include <algorithm>

#include "algorithms/ops/goals.h"
#include "registry/target.h"

namespace jaxkernels {

inline constexpr Spec kGeqrf{"jaxkernels_geqrf", "a:(m,n) -> qr:(m,n), tau:(k)", "",
                             [](const Call& call) {
                               Require(call.Size('k') == std::min(call.Size('m'), call.Size('n')),
                                       "tau must have min(m, n) entries");
                             }};

// The first n columns of the product of k reflectors.
inline constexpr Spec kOrgqr{
    "jaxkernels_orgqr", "qr:(m,n), tau:(k) -> q:(m,n)", "", [](const Call& call) {
      Require(call.Size('m') >= call.Size('n') && call.Size('n') >= call.Size('k'),
              "the sizes must satisfy m >= n >= k");
    }};

// Q b, Q^H b, b Q or b Q^H, where Q is the m by m product of k reflectors.
inline constexpr Spec kOrmqr{
    "jaxkernels_ormqr", "shared qr:(m,n), shared tau:(k), b:(r,c) -> x:(r,c)",
    "left:bool, adjoint:bool", [](const Call& call) {
      Require(call.Size('k') <= std::min(call.Size('m'), call.Size('n')),
              "tau must have at most min(m, n) entries");
      Require(call.Size('m') == call.Size(call.Flag("left") ? 'r' : 'c'),
              "b must have as many rows (left) or columns (right) as qr has rows");
    }};

// The results' shapes choose the form. With k = min(m, n), (p, s) is (k, k) for the reduced one,
// (m, m) for the complete one, and (0, k) for R alone.
inline constexpr Spec kQr{
    "jaxkernels_qr", "a:(m,n) -> q:(m,p), r:(s,n)", "", [](const Call& call) {
      const int m = call.Size('m'), k = std::min(m, call.Size('n'));
      const int p = call.Size('p'), s = call.Size('s');
      Require((s == k && (p == k || p == 0)) || (s == m && p == m),
              "q and r must have the shapes of a reduced or complete QR, or q no columns");
    }};

// The three targets that factor A, form Q, or both share their kernels.
struct QrProblem {
  QrGoal goal;
  DType dtype;
  int64_t batch;
  int m, n, k;  // A is m by n; there are k reflectors.
  int q_columns = 0, r_rows = 0;
  const void *a, *given_tau = nullptr;
  void *q = nullptr, *r = nullptr, *tau = nullptr;
};

inline QrProblem DecodeQr(const Call& call, QrGoal goal) {
  const int m = call.Size('m'), n = call.Size('n');
  QrProblem problem{goal, call.dtype, call.batch,           m, n, std::min(m, n),
                    0,    0,          call.operands[0].data};
  switch (goal) {
    case QrGoal::kReflectors:
      problem.r_rows = m;
      problem.r = call.results[0].data;
      problem.tau = call.results[1].data;
      break;
    case QrGoal::kFactors:
      problem.q_columns = call.Size('p');
      problem.r_rows = call.Size('s');
      problem.q = call.results[0].data;
      problem.r = call.results[1].data;
      break;
    case QrGoal::kQ:
      problem.k = call.Size('k');
      problem.q_columns = n;
      problem.given_tau = call.operands[1].data;
      problem.q = call.results[0].data;
      break;
  }
  return problem;
}

}  // namespace jaxkernels
