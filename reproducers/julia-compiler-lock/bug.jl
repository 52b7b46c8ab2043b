# A generated function asks a C library, which joins a thread whose Julia callback must compile.
const LIBRARY = ARGS[1]
const width = Ref(0)
const probe = Ref{Any}(n -> 2n)  # compiled at its first call

function on_thread()::Cvoid
    width[] = probe[](4)
    return
end

function ask_library()
    callback = @cfunction(on_thread, Cvoid, ())
    println(Core.stdout, "asking")
    state = ccall(:jl_gc_safe_enter, Int8, ())
    ccall((:run_on_thread, LIBRARY), Cint, (Ptr{Cvoid},), callback)
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
    return width[]
end

@generated vector_width() = ask_library()  # runs while the compiler infers padded
padded(n) = n + vector_width()

@assert padded(1) == 9
