"The value and gradient of a layer, and three steps of training, against Zygote's."
function check_flux(model, x; lines = 250)
    plain = Flux.f64(model)
    foreach(p -> p .+= randn(size(p)) ./ 10, Flux.trainables(plain))
    models, inputs = (plain, on_frit(plain)), (x, on_frit(x))
    states = map(model -> Flux.setup(Momentum(0.01), model), models)
    for _ in 1:3
        expected, actual = map(models, states, inputs) do model, state, x
            value, (gradient,) = Flux.withgradient(model -> score(model(x)), model)
            Flux.update!(state, model, gradient)
            value, gradient
        end
        @test close_to(actual[1], expected[1])
        @test close_to(actual[2], expected[2]; rtol = 1e-5)
    end
    @test close_to(Frit.leaves(on_host(models[2])), Frit.leaves(plain))
    @test close_to(@jit(models[2](inputs[2])), plain(x)) && close_to(models[2](inputs[2]), plain(x))
    @test graph_lines(models[2], inputs[2]) <= lines
end

let F = Flux, rows = randn(20, 30), images = randn(9, 8, 4, 10), steps = randn(4, 90, 3)
    # Zygote counts a mutable layer's gradient twice if it is at two places, so only the arrays are.
    shared = F.BatchNorm(20)
    twin = F.BatchNorm((getfield(shared, i) for i in 1:nfields(shared))...)
    cases = [
        "dense" => (F.Chain(F.Dense(20 => 30, tanh), F.Dense(30 => 20, gelu; bias = false), F.Scale(20), F.Dense(20 => 2)), rows),
        "containers" => (F.Chain(F.SkipConnection(F.Dense(20 => 20, relu), +), F.Maxout(() -> F.Dense(20 => 4), 2),
                                 F.Parallel(vcat, F.Dense(4 => 3, σ), F.Bilinear(4 => 2)), softmax), rows),
        "convolution" => (F.Chain(F.Conv((3, 2), 4 => 6, relu; pad = F.SamePad(), groups = 2), F.MaxPool((2, 2)),
                                  F.CrossCor((2, 2), 6 => 2; stride = 2, pad = (1, 0, 2, 1)),
                                  F.DepthwiseConv((1, 2), 2 => 4), F.MeanPool((2, 1)), F.flatten), images),
        "transposed convolution" => (F.Chain(F.ConvTranspose((3, 2), 4 => 2, tanh; stride = 2, outpad = 1, pad = (1, 0)),
                                             F.ConvTranspose((3, 3), 2 => 2; pad = F.SamePad(), stride = 2, groups = 2),
                                             F.AdaptiveMaxPool((3, 2)), F.GlobalMeanPool()), images),
        "upsampling" => (F.Chain(F.Conv((1, 1), 4 => 4), F.Upsample(2), F.PixelShuffle(2), F.Upsample(:bilinear; size = (5, 7))), images),
        "batch norm" => (F.Chain(F.Conv((1, 1), 4 => 4; bias = false), F.BatchNorm(4, tanh)), images),
        "one batch norm at two places" => (F.Chain(shared, F.Dense(20 => 20, tanh), twin), rows),
        "instance norm" => (F.InstanceNorm(4; affine = true, track_stats = true), images),
        "group norm" => (F.GroupNorm(4, 2, swish), images),
        "layer norms" => (F.Chain(F.LayerNorm(20), F.WeightNorm(F.Dense(20 => 3))), rows),
        "embedding" => (F.Embedding(400 => 3), rand(1:400, 20, 30)),
        "embedding of one-hot vectors" => (F.Embedding(400 => 3), onehotbatch(rand(1:400, 20, 30), 1:400)),
        "embedding bag" => (F.EmbeddingBag(400 => 3), rand(1:400, 20, 30)),
        "attention" => (F.MultiHeadAttention(4; nheads = 2), steps),
        "RNN" => (F.Recurrence(F.RNNCell(4 => 3)), randn(4, 90)),
        "LSTM" => (F.LSTM(4 => 5), steps),
        "GRU" => (F.Chain(F.GRU(4 => 3), F.GRUv3(3 => 2; return_state = true)), steps),
    ]
    @testset "$name" for (name, (model, x)) in cases
        check_flux(model, x; lines = name in ("LSTM", "GRU") ? 700 : 300)
    end
end

@testset "$dropout has fresh masks, and compiles once" for dropout in (Flux.Dropout(0.25), Flux.Dropout(0.25; dims = 1), Flux.AlphaDropout(0.25))
    x = on_frit(ones(Float32, 2000, 1))
    for layer in (on_frit(dropout), dropout)
        sample(x) = (y = layer(x); (sum(y), y))
        ys = compiling_once() do
            map(1:3) do _
                (_, y), (gradient,) = Flux.withgradient(sample, x)
                @test (Array(gradient) .== 0) == (Array(y) .<= 0)
                Array(y)
            end
        end
        @test allunique(ys) && all(y -> abs(mean(y .<= 0) - 0.25) < 0.04, ys)
        @test Array(layer(x)) == Array(@jit layer(x)) == Array(x)
    end
end
