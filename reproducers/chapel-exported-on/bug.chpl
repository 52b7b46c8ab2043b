// A library whose exported procedure runs a loop on the GPU. Not yet run: see case.toml.
module Squares {
  export proc sumOfSquares(n: int): int {
    var total = 0;
    on here.gpus[0] {
      var squares: [1..n] int;
      @assertOnGpu foreach i in 1..n do squares[i] = i * i;
      total = + reduce squares;
    }
    return total;
  }
}
