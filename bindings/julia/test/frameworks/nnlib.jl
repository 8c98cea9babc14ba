@testset "the activation $name" for name in setdiff(NNlib.ACTIVATIONS, [:rrelu])
    f, x = getfield(NNlib, name), [-800, -4.5, -0.7, 0.3, 2.2, 7, 800]
    name in (:σ, :logσ, :relu, :relu6, :softplus, :swish, :leakyrelu, :elu, :mish) && push!(x, 0)
    slopes(gradient, x) = gradient(x -> sum(f.(x)), x)
    @test close_to(f.(on_frit(x)), f.(x))
    @test close_to(slopes(Frit.gradient, on_frit(x)), slopes(Zygote.gradient, x))
end

@testset "softmax" begin
    x = randn(4, 3, 2)
    @test matches_zygote(x -> (softmax(x), logsoftmax(x; dims = 2), logsumexp(x; dims = 1)), x)
    @test close_to(softmax(on_frit([Inf, 1, Inf])), softmax([Inf, 1, Inf]))
end

@testset "convolution, with $options" for options in (
    (;), (pad = (2, 0, 1, 3), stride = (2, 1)), (dilation = 2, flipped = true, pad = 1),
    (groups = 2, stride = 2), (pad = (-1, 2, 0, -1),),
)
    x, w = randn(9, 8, 4, 2), randn(3, 2, 4 ÷ get(options, :groups, 1), 6)
    if minimum(get(options, :pad, 0)) < 0 # which NNlib's gradient does not take
        @test close_to(conv(on_frit(x), on_frit(w); options...), conv(x[2:end, 1:end-1, :, :], w; pad = (0, 2, 0, 0)))
        continue
    end
    @test matches_zygote((x, w) -> conv(x, w; options...), x, w)
end

@testset "other convolutions" begin
    @test matches_zygote((x, w) -> conv(x, w; pad = (1, 2)), randn(7, 2, 3), randn(3, 2, 4))
    @test matches_zygote((x, w) -> conv(x, w; pad = 1), randn(4, 5, 3, 2, 2), randn(2, 3, 2, 2, 3))
    @test matches_zygote((x, w) -> depthwiseconv(x, w), randn(6, 5, 3, 2), randn(3, 2, 2, 3))
    x, w = randn(8, 7, 2, 3), randn(3, 2, 2, 4)
    dims = DenseConvDims(x, w; stride = 2, padding = (1, 0, 2, 1))
    y = conv(x, w, dims)
    @test matches_zygote((y, w) -> ∇conv_data(y, w, dims), y, w)
    @test close_to(∇conv_filter(on_frit(x), on_frit(y), dims), ∇conv_filter(x, y, dims))
end

@testset "pooling" begin
    x = randn(9, 8, 3, 2)
    @test matches_zygote(x -> maxpool(x, (3, 2); pad = (1, 0, 1, 1), stride = (2, 1)), x)
    @test matches_zygote(x -> meanpool(x, (3, 2); pad = 1), x)
    @test matches_zygote(x -> meanpool(x, (3, 3); pad = 1, count_include_pad = false), x)
    @test matches_zygote(x -> maxpool(x, PoolDims(x, 2; dilation = 2)), x)
    @test matches_zygote(x -> lpnormpool(x, 2, (2, 2)), x)
    @test matches_zygote(x -> (maxpool(x, (2,)), meanpool(x, (3,))), randn(9, 2, 2))
end

@testset "resizing and padding" begin
    x = randn(5, 4, 4, 2)
    @test matches_zygote(x -> (upsample_nearest(x, (2, 3)), pixel_shuffle(x, 2)), x)
    for align_corners in (true, false)
        @test matches_zygote(x -> upsample_bilinear(x; size = (12, 3), align_corners), x)
    end
    @test matches_zygote(x -> upsample_trilinear(x, 2), randn(2, 3, 2, 2, 1); lines = 200)
    for pad in (pad_zeros, pad_reflect, pad_repeat, pad_symmetric, pad_circular)
        @test matches_zygote(x -> pad(x, (1, 2, 0, 3); dims = (1, 2)), x)
    end
end

@testset "products" begin
    a, b = randn(3, 4, 5), randn(3, 2, 5)
    @test matches_zygote((a, b) -> batched_mul(batched_transpose(a), b), a, b)
    @test matches_zygote((a, m) -> (batched_mul(a, m), batched_vec(a, m)), a, randn(4, 5))
    attend(q, k) = dot_product_attention(q, k, 2k; nheads = 2, mask = make_causal_mask(q))
    @test matches_zygote(attend, randn(6, 40, 2), randn(6, 40, 2); lines = 200)
end

@testset "gather and scatter" begin
    table, indices = randn(3, 500), rand(1:500, 30, 20)
    @test matches_zygote(NNlib.gather, table, indices)
    @test matches_zygote(x -> NNlib.gather(x, [1, 3, 2], [4, 4, 1]), randn(2, 3, 4))
    @test matches_zygote(x -> NNlib.gather(x, [CartesianIndex(1, 2), CartesianIndex(3, 4)]), randn(3, 4))
    @test_throws "BoundsError" NNlib.gather(on_frit(table), on_frit([501]))
    for op in (+, -, max, min, mean, *)
        @test matches_zygote(x -> NNlib.scatter(op, x, [2, 1, 2, 3, 1]), randn(2, 5))
    end
end

@testset "one-hot arrays" begin
    w, labels = randn(3, 500), rand(1:500, 300)
    hot = onehotbatch(labels, 1:500)
    @test matches_zygote((w, hot) -> (w * hot, hot .* w[1, :], sum(hot; dims = 2)), w, hot)
    @test on_frit(hot).indices isa FritArray && on_host(on_frit(hot)) == hot
    @test Array(@jit w * hot) == w * hot && Array(on_frit(w) * onehot(3, 1:500)) == w[:, 3]
    @test Array(onecold(on_frit(w), 0:2)) == onecold(w, 0:2) && Array(onecold(on_frit(hot))) == labels
    @test onecold(on_frit(w), [:a, :b, :c]) == onecold(w, [:a, :b, :c])
    @test Array(onehotbatch(on_frit(labels .- 1), 0:499)) == hot
end
