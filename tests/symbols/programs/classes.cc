// Classes that are and are not passed by reference, and the entries that C++ compilers split in two.
#define KEEP __attribute__((noinline, used))

volatile long sink;

// clang-format off
struct Plain { static int count; int a; float b; Plain(int value) : a(value), b(0) {} };
struct Derived : Plain { double c; };
struct Defaulted { int a; Defaulted(const Defaulted &) = default; ~Defaulted() = default; };
struct MoveOnly { int a; MoveOnly(const MoveOnly &) = delete; MoveOnly(MoveOnly &&) = default; };
struct Empty {};
struct Destroys { int a; ~Destroys() { sink = a; } };
template <class T> struct Copies { T a; Copies(const Copies &other) : a(other.a + 1) {} };
struct Holds { Destroys inner[2]; };
struct Virtual { virtual void run(); };
struct Pinned { int a; Pinned(const Pinned &) = delete; };
// clang-format on

void Virtual::run()
{
}

extern "C" KEEP void by_value(Plain plain, Derived derived, Defaulted defaulted, MoveOnly move_only, Empty empty)
{
    sink = plain.a + derived.a + defaulted.a + move_only.a;
}

extern "C" KEEP void by_reference(Destroys destroys, Copies<int> copies, Holds holds, Virtual virt, Pinned pinned)
{
    sink = destroys.a + copies.a + holds.inner[1].a + pinned.a;
}

namespace space
{
struct Widget : virtual Empty {
    Widget(int size);
    long scale(const Plain &by, long (Widget::*method)());
    long size;
};

KEEP Widget::Widget(int size) : size(size)
{
}

KEEP long Widget::scale(const Plain &by, long (Widget::*method)())
{
    Destroys guard{by.a};
    return (this->*method)();
}
} // namespace space

template <class... Rest> KEEP void pack(int first, Rest... rest)
{
    sink = (first + ... + rest);
}

int main(int count, char **)
{
    pack(count, 2L, 3.0);
}
