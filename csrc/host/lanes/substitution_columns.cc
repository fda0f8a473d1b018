// Substitution with a right-hand side in each lane. The right-hand sides of all the members that
// share a matrix are numbered through, and solved a panel at a time.
#include "algorithms/steps/substitution.h"
#include "host/factorizations.h"
#include "host/lanes/batch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// Copies `count` adjacent elements to or from the lanes that start at number `lane` of `row`; a
// const S is the source.
template <class T, class S>
JK_INLINE void MoveAlongLanes(T* row, int lane, S* elements, int count) {
  constexpr int kWidth = kWidthOf<T>;
  const auto move = [](auto& packed, auto& element) JK_LAMBDA {
    if constexpr (std::is_const_v<S>) {
      packed = element;
    } else {
      element = packed;
    }
  };
  const auto move_one = [&](int j) JK_LAMBDA {
    T& vector = row[static_cast<unsigned>(lane + j) / kWidth];
    const int at = static_cast<unsigned>(lane + j) % kWidth;
    if constexpr (kIsComplex<T>) {
      move(LaneAt(vector.re, at), elements[j].re);
      move(LaneAt(vector.im, at), elements[j].im);
    } else {
      move(LaneAt(vector, at), elements[j]);
    }
  };
  int j = 0;
  for (; lane % kWidth == 0 && j + kWidth <= count; j += kWidth) {
    T& vector = row[(lane + j) / kWidth];
    // The next panel continues each row, and there are too many rows for the hardware to follow.
    __builtin_prefetch(elements + count + j, !std::is_const_v<S>, 2);
    if constexpr (kIsComplex<T>) {
      For(0, Fixed<kWidth>{}, [&](int i) JK_LAMBDA {
        move(LaneAt(vector.re, i), elements[j + i].re);
        move(LaneAt(vector.im, i), elements[j + i].im);
      });
    } else if constexpr (std::is_const_v<S>) {
      memcpy(&vector, elements + j, sizeof(T));
    } else {
      memcpy(elements + j, &vector, sizeof(T));
    }
  }
  for (; j < count; ++j) move_one(j);
}

// Right-hand sides [first, first + count) in lanes, n rows by `vectors` columns.
template <class T>
struct Panel {
  static constexpr int kWidth = kWidthOf<T>;
  const SubstitutionProblem& problem;
  T* data;
  int64_t first;
  int count;

  int vectors() const { return (count + kWidth - 1) / kWidth; }

  Matrix<T> view() const {
    return problem.Contiguous() ? Matrix<T>{data, 1, problem.n | 1} : Matrix<T>{data, vectors()};
  }

  // Reads from `buffer` if S is const, and writes to it if not.
  template <class S>
  void Move(S* buffer) const {
    const int n = problem.n, k = problem.k;
    if (problem.Contiguous()) {
      T* column = data;
      for (const Group<T> group : Groups<T>{first, first + count}) {
        packing::Move(Matrix<T>{column, n}, group.In(buffer, n), n, 1, n, Part::kAll);
        column += view().column_stride;
      }
      return;
    }
    if (std::is_const_v<S> && count % kWidth != 0) {
      for (int i = 0; i < n; ++i) view()(i, vectors() - 1) = T{};
    }
    int64_t member = first / k;
    for (int done = 0, column = first % k, run; done < count; done += run, column = 0, ++member) {
      run = Min(count - done, k - column);
      for (int i = 0; i < n; ++i) {
        MoveAlongLanes(&view()(i, 0), done, buffer + (member * n + i) * k + column, run);
      }
    }
  }
};

template <class S>
void Solve(const SubstitutionProblem& problem, ThreadPool& pool) {
  using T = Lanes<S>;
  const int n = problem.n;
  const int vectors = n <= 16 ? kPanelColumns : kPanelColumns / 2;
  const int width = vectors * kWidthOf<T>;
  const int64_t repeats = problem.Repeats(), columns = repeats * problem.k;
  const int64_t panels = (columns + width - 1) / width;
  const double cost =
      Min<int64_t>(width, columns) * Nanoseconds(problem.dtype, 2.0 * n, 0.5 * n * n);

  ParallelFor(pool, problem.batch / repeats * panels, cost, [&](int64_t begin, int64_t end) {
    const Scratch<T> x((n | 1) * vectors);
    const Scratch<ScalarOf<S>> pivots(n);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t run = item / panels, first = item % panels * width, member = run * repeats;
      const Matrix<S> a{problem.a.As<S>() + problem.a.Entry(member) * n * n, n};
      if (problem.sweeps.pivoting != Pivoting::kNone) {
        const int32_t* given = problem.pivots.As<int32_t>() + problem.pivots.Entry(member) * n;
        for (int i = 0; i < n; ++i) pivots[i] = SafePivot(given[i], i, n);
      }
      const Panel<T> panel{problem, x.data(), run * columns + first,
                           static_cast<int>(Min<int64_t>(width, columns - first))};
      panel.Move(static_cast<const S*>(problem.b));
      SubstitutePivoted(problem.sweeps, a, pivots.data(), panel.view(), n, panel.vectors());
      panel.Move(static_cast<S*>(problem.x));
    }
  });
}

}  // namespace

template <>
void SubstituteInColumnLanes<kIsa>(const SubstitutionProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() { Solve<S>(problem, pool); });
}

}  // namespace jaxkernels
