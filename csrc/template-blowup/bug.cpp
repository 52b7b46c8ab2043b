// A binary tree of types. Each level names the one below twice, so 2^40 paths lead to its leaves.
template <class Left, class Right> struct Node { static constexpr int depth = Left::depth + 1; };
struct Leaf { static constexpr int depth = 0; };

template <class T> using Level = Node<T, T>;
template <class T> using Levels2 = Level<Level<T>>;
template <class T> using Levels4 = Levels2<Levels2<T>>;
template <class T> using Levels8 = Levels4<Levels4<T>>;
template <class T> using Levels16 = Levels8<Levels8<T>>;
template <class T> using Levels32 = Levels16<Levels16<T>>;
template <class T> using Tree = Levels32<Levels8<T>>;

// A compiler that does not notice the sharing walks every path to work out this call.
template <class T> constexpr int depth_of(Tree<T> *) { return Tree<T>::depth; }
static_assert(depth_of(static_cast<Tree<Leaf> *>(nullptr)) == 40, "the tree has 40 levels");
