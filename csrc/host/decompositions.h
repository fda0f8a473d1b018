// The Host kernels behind the QR, Hermitian eigenvalue and singular value targets.
#pragma once

#include <cstdint>

#include "host/isa.h"
#include "registry/specs/qr.h"

namespace jaxkernels {

// A product of Q, given as k reflectors in an m by n matrix, and b.
struct QProductProblem {
  DType dtype;
  int64_t batch;
  int m, n, k;
  int rows, columns;  // Of b and x.
  bool left, adjoint;
  Buffer reflectors, tau;
  const void* b;
  void* x;
};

struct EighProblem {
  DType dtype;
  int64_t batch;
  int n;
  bool lower, symmetrize, with_vectors;
  const void* a;
  void* values;
  void* vectors;
  int32_t* status;
};

struct SvdProblem {
  DType dtype;
  int64_t batch;
  int m, n;
  int u_columns, vh_rows;  // Both 0 for values alone.
  const void* a;
  void* values;
  void* u;
  void* vh;
  int32_t* status;
};

// The matrices must not be empty.
template <Isa>
void MultiplyByQInLanes(const QProductProblem& problem, ThreadPool& pool);

void QrWithLapack(const QrProblem& problem, ThreadPool& pool);
void MultiplyByQWithLapack(const QProductProblem& problem, ThreadPool& pool);
void EighWithLapack(const EighProblem& problem, ThreadPool& pool);
void SvdWithLapack(const SvdProblem& problem, ThreadPool& pool);

}  // namespace jaxkernels
