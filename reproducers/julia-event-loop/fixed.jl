# A C library joins a thread of its own, on which a Julia callback waits for a timer.
const LIBRARY = ARGS[1]
const called_back = Ref(false)

function on_thread()::Cvoid
    println(Core.stdout, "sleeping")  # Core's stream needs no event loop
    sleep(0.01)  # printing or running a command needs the loop too
    called_back[] = true
    return
end

function call_library()
    callback = @cfunction(on_thread, Cvoid, ())
    ccall(:jl_enter_threaded_region, Cvoid, ())
    state = ccall(:jl_gc_safe_enter, Int8, ())
    ccall((:run_on_thread, LIBRARY), Cint, (Ptr{Cvoid},), callback)
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
    ccall(:jl_exit_threaded_region, Cvoid, ())
end

call_library()
@assert called_back[]
