// Calls with what only C++ has.
#define CALLED __attribute__((noinline, weak))

enum class Side : char {
    left,
    right
};
struct Empty {
};
struct Owner {
    ~Owner()
    {
    }
};

struct Shape {
    int scale(const int &by, Side side);
    Owner copy(Owner from, Empty tag, int extra);
};

CALLED int Shape::scale(const int &by, Side side)
{
    return by * 2;
}
CALLED Owner Shape::copy(Owner from, Empty tag, int extra)
{
    return {};
}

int main()
{
    Shape shape;
    shape.scale(21, Side::right);
    shape.copy({}, {}, 5);
}
