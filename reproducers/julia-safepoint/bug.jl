# A C library joins a thread of its own, on which a Julia callback collects garbage.
const LIBRARY = ARGS[1]
const called_back = Ref(false)

function on_thread()::Cvoid
    println(Core.stdout, "collecting")  # Core's stream needs no event loop
    GC.gc()  # any allocation may do this
    called_back[] = true
    return
end

function call_library()
    callback = @cfunction(on_thread, Cvoid, ())
    ccall((:run_on_thread, LIBRARY), Cint, (Ptr{Cvoid},), callback)
end

call_library()
@assert called_back[]
