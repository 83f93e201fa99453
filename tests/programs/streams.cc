// Writes to the C++ streams. With an argument, they are not synchronised with stdio.
#include <fstream>
#include <iostream>
#include <sstream>

#define CALLED extern "C" __attribute__((noinline))

CALLED void to_cout(int number)
{
    std::cout << "cout " << number << ' ' << 1.5 << std::string(" end") << '\n';
}

CALLED void to_clog()
{
    std::clog << "clog\n";
}

CALLED void to_cerr()
{
    std::cerr << "cerr" << std::endl;
}

CALLED void at_length()
{
    std::cout << std::string(20000, 'x') << std::endl;
}

CALLED void elsewhere()
{
    std::ostringstream text;
    text << "hidden" << 1;
    std::ofstream("/dev/null") << text.str() << std::endl;
}

int main(int count, char **)
{
    std::ios::sync_with_stdio(count == 1);
    to_cout(1);
    to_clog();
    to_cerr();
    to_cout(2);
    at_length();
    elsewhere();
    to_cout(3);
}
