/* A program that needs no header. */
int main(void)
{
    return 0;
}
