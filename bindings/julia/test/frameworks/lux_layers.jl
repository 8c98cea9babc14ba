"The value, states and gradient of a layer, and three steps of training, against Zygote's."
function check_lux(model, x; lines = 250)
    ps, st = Lux.f64(Lux.setup(Xoshiro(0), model))
    ps = Lux.fmap(p -> p .+ randn(size(p)) ./ 10, ps)
    function objective(model, ps, st, x)
        y, st = model(x, ps, st)
        return score(y), st, (;)
    end
    plain = Training.TrainState(model, deepcopy(ps), st, Momentum(0.01))
    state = Training.TrainState(model, on_frit(ps), on_frit(st), Momentum(0.01))
    for _ in 1:3
        expected..., plain = Training.single_train_step!(Lux.AutoZygote(), objective, x, plain)
        actual..., state = Training.single_train_step!(AutoFrit(), objective, on_frit(x), state)
        @test close_to(actual[2], expected[2]) && close_to(actual[1], expected[1]; rtol = 1e-5)
    end
    @test close_to(state.parameters, plain.parameters) && close_to(state.states, plain.states)
    tested(ts) = ts.parameters, Lux.testmode(ts.states)
    y = first(model(x, tested(plain)...))
    @test close_to(first(@jit model(on_frit(x), tested(state)...)), y)
    @test close_to(first(model(on_frit(x), tested(state)...)), y)
    @test graph_lines(objective, model, tested(state)..., on_frit(x)) <= lines
end

let L = Lux, rows = randn(20, 30), images = randn(9, 8, 4, 10), steps = randn(4, 90, 3)
    cases = [
        "dense" => (L.Chain(L.Dense(20 => 30, tanh), L.Dense(30 => 20, gelu; use_bias = false), L.Scale(20), L.Dense(20 => 2)), rows),
        "containers" => (L.Chain(L.SkipConnection(L.Dense(20 => 20, relu), +), L.Maxout(() -> L.Dense(20 => 4), 2),
                                 L.Parallel(vcat, L.Dense(4 => 3, σ), L.Bilinear(4 => 2)), softmax), rows),
        "convolution" => (L.Chain(L.Conv((3, 2), 4 => 6, relu; pad = L.SamePad(), groups = 2), L.MaxPool((2, 2)),
                                  L.Conv((2, 2), 6 => 2; cross_correlation = true, stride = 2, pad = (1, 0, 2, 1)),
                                  L.MeanPool((2, 1)), L.FlattenLayer()), images),
        "transposed convolution" => (L.Chain(L.ConvTranspose((3, 2), 4 => 2, tanh; stride = 2, outpad = 1, pad = (1, 0, 2, 1)),
                                             L.ConvTranspose((3, 3), 2 => 2; pad = L.SamePad(), stride = 2, groups = 2),
                                             L.AdaptiveMeanPool((3, 2)), L.GlobalMaxPool()), images),
        "upsampling" => (L.Chain(L.Conv((1, 1), 4 => 4), L.Upsample(2), L.PixelShuffle(2), L.Upsample(:bilinear; size = (5, 7))), images),
        "batch norm" => (L.Chain(L.Conv((1, 1), 4 => 4; use_bias = false), L.BatchNorm(4, tanh)), images),
        "instance norm" => (L.InstanceNorm(4; affine = true, track_stats = true), images),
        "group norm" => (L.GroupNorm(4, 2, swish), images),
        "layer norms" => (L.Chain(L.LayerNorm((20,); dims = 1), L.RMSNorm(20), L.WeightNorm(L.Dense(20 => 3), (:weight,))), rows),
        "embedding" => (L.Embedding(400 => 3), rand(1:400, 20, 30)),
        "attention" => (L.MultiHeadAttention(4; nheads = 2, is_causal = true), steps),
        "RNN" => (L.Recurrence(L.RNNCell(4 => 3; train_state = true); ordering = L.TimeLastIndex()), randn(4, 3, 90)),
        "LSTM and GRU" => (L.Chain(L.Recurrence(L.LSTMCell(4 => 5); return_sequence = true), L.Recurrence(L.GRUCell(5 => 2))), steps),
        "stateful cell" => (L.StatefulRecurrentCell(L.GRUCell(20 => 2)), rows),
    ]
    @testset "$name" for (name, (model, x)) in cases
        check_lux(model, x; lines = name == "LSTM and GRU" ? 700 : 250)
    end
    @testset "both directions" check_lux(L.BidirectionalRNN(L.RNNCell(4 => 2)), randn(4, 5, 3); lines = 500)
end

@testset "$dropout has fresh masks, and compiles once" for dropout in (Lux.Dropout(0.25f0), Lux.Dropout(0.25f0; dims = 1), Lux.AlphaDropout(0.25f0))
    model = Lux.Chain(Lux.Scale(2000; use_bias = false, init_weight = Lux.ones32), dropout)
    ps, st = Lux.setup(Random.default_rng(), model) |> on_frit
    objective(model, ps, st, x) = ((y, st) = model(x, ps, st); (sum(y), st, (; y)))
    state, x = Training.TrainState(model, ps, st, Descent(0)), ones(Float32, 2000, 1)
    ys = compiling_once() do
        map(1:3) do _
            gradient, _, stats, state = Training.single_train_step!(AutoFrit(), objective, x, state)
            @test (Array(gradient.layer_1.weight) .== 0) == vec(Array(stats.y) .<= 0)
            Array(stats.y)
        end
    end
    @test allunique(ys) && all(y -> abs(mean(y .<= 0) - 0.25) < 0.04, ys)
    @test Array(first(model(on_frit(x), ps, Lux.testmode(st)))) == x
end

@testset "NNlib's layout costs no kernels between layers" begin
    block(channels) = Lux.Chain(Lux.Conv((3, 3), channels, relu; pad = 1), Lux.MaxPool((2, 2)))
    model = Lux.Chain(block(1 => 16), block(16 => 16), block(16 => 16))
    ps, st = Lux.setup(Xoshiro(0), model) |> on_frit
    own(ps, x) = foldl(ps; init = x) do x, (w, b)
        Frit.maxpool(Frit.relu.(Frit.conv(x, w; pad = 1) .+ b), 2)
    end
    filters = [(randn(Float32, 16, channels, 3, 3), randn(Float32, 16)) for channels in (1, 16, 16)]
    # Each filter is rearranged, and so is its gradient.
    kernels(f, ps, x) = length(Frit.explain((ps, x) -> Frit.gradient(ps -> sum(abs2, f(ps, x)), ps), ps, x).kernels)
    @test kernels((ps, x) -> first(model(x, ps, st)), ps, ones(Float32, 32, 32, 1, 8)) <=
          kernels(own, filters, ones(Float32, 1, 32, 32, 8)) + 6
end
